/* A CUDA driver and a cuBLAS for one sm_90 GPU that does no work, so that the host's share of a call can be
 * timed. Memory is the host's, and is never written. `gpu_host.py` builds and loads this. */
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* What has been asked for so far. */
struct { long allocations, uploads, waits, launches, graphs; } counted;

enum { PRIMARY = 64, OUT_OF_MEMORY = 2 };
static _Thread_local int pushed;
static _Thread_local int capturing;
static uintptr_t handles = 4096;

static int nothing(void) { return 0; }
static int zero(int *result) { return *result = 0; }
static int one(int *result) { return !(*result = 1); }
static int new_handle(uintptr_t *result) { return !(*result = handles += 8); }
static int primary(uintptr_t *context) { return !(*context = PRIMARY); }
static int primary_of(void *owner, uintptr_t *context) { return primary(context); }
static int current(uintptr_t *context) { *context = pushed ? PRIMARY : 0; return 0; }
static int set_current(uintptr_t context) { pushed = context ? pushed + !pushed : pushed - !!pushed; return 0; }
static int push(void) { return !++pushed; }
static int pop(uintptr_t *context) { pushed--; return context ? primary(context) : 0; }
static int name(char *text, int size) { return !strncpy(text, "idle", size); }
static int uuid(char *bytes) { return !memset(bytes, 7, 16); }
static int capacity(size_t *bytes) { return !(*bytes = (size_t)1 << 33); }
static int free_and_capacity(size_t *free_bytes, size_t *bytes) { return capacity(free_bytes) | capacity(bytes); }
static int of_kernel(int *value, int attribute) { *value = attribute ? 0 : 1024; return 0; }
static int of_device(int *value, int attribute) {
    static const int known[] = {[1] = 1024, [16] = 132, [75] = 9};  /* threads, multiprocessors, major version */
    *value = attribute <= 75 ? known[attribute] : 0;
    return 0;
}
static int allocate(void **memory, size_t size) {
    counted.allocations++;
    return (*memory = aligned_alloc(256, (size + 255) / 256 * 256)) ? 0 : OUT_OF_MEMORY;
}
static int release(void *memory) { free(memory); return 0; }
static int upload(void) { return !++counted.uploads; }
static int wait_for(void) { return !++counted.waits; }
static int launch(void) { counted.launches += !capturing; return 0; }
static int launch_graph(void) { return !++counted.graphs; }
static int is_capturing(void *stream, int *status) { return zero(status); }
static int begin_capture(void) { return !++capturing; }
static int end_capture(void *stream, uintptr_t *graph) { capturing--; return new_handle(graph); }
static int milliseconds(float *elapsed) { return !(*elapsed = 1); }

/* A word reads as `next_word`, which lets a check of indices pass. */
long next_word;
static int download(void *host, void *device, size_t size) {
    return !(size == sizeof next_word ? memcpy(host, &next_word, size) : memset(host, 0, size));
}

int cuInit(void) { return 0; }
int cuDriverGetVersion(int *version) { return !(*version = 13000); }
int cublasCreate_v2(uintptr_t *handle) { return new_handle(handle); }
int cublasSetMathMode(void) { return 0; }
int cublasSetStream_v2(void) { return 0; }
int cublasSetWorkspace_v2(void) { return 0; }
int cublasGemmStridedBatchedEx(void) { return launch(); }

static const struct { const char *name; void *entry; } entries[] = {
    {"cuDriverGetVersion", cuDriverGetVersion}, {"cuDeviceGetCount", one}, {"cuDeviceGet", zero},
    {"cuDeviceGetName", name}, {"cuDeviceGetUuid", uuid}, {"cuDeviceGetAttribute", of_device},
    {"cuDeviceTotalMem", capacity}, {"cuMemGetInfo", free_and_capacity}, {"cuDevicePrimaryCtxRetain", primary},
    {"cuCtxGetCurrent", current}, {"cuCtxSetCurrent", set_current}, {"cuCtxPushCurrent", push},
    {"cuCtxPopCurrent", pop}, {"cuCtxGetDevice", zero}, {"cuStreamGetCtx", primary_of},
    {"cuMemAlloc", allocate}, {"cuMemFree", release}, {"cuMemcpyHtoD", upload}, {"cuMemcpyHtoDAsync", upload},
    {"cuMemcpyDtoH", download}, {"cuMemcpyDtoHAsync", download}, {"cuStreamSynchronize", wait_for},
    {"cuStreamCreate", new_handle}, {"cuEventCreate", new_handle}, {"cuEventElapsedTime", milliseconds},
    {"cuModuleLoadData", new_handle}, {"cuModuleGetFunction", new_handle}, {"cuLibraryLoadData", new_handle},
    {"cuLibraryGetKernel", new_handle}, {"cuKernelGetFunction", new_handle}, {"cuKernelGetAttribute", of_kernel},
    {"cuFuncGetAttribute", of_kernel}, {"cuLaunchKernel", launch}, {"cuLaunchKernelEx", launch},
    {"cuStreamBeginCapture", begin_capture}, {"cuStreamEndCapture", end_capture},
    {"cuGraphInstantiateWithFlags", new_handle}, {"cuGraphLaunch", launch_graph},
    {"cuStreamIsCapturing", is_capturing},
};

int cuGetProcAddress_v2(const char *wanted, void **entry, int version, uint64_t flags, int *status) {
    *entry = nothing;
    for (size_t k = 0; k < sizeof entries / sizeof *entries; k++)
        if (!strcmp(wanted, entries[k].name)) *entry = entries[k].entry;
    return status ? zero(status) : 0;
}
