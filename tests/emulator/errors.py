"""How a faulty kernel is reported, and how its module excuses it."""


class KernelError(AssertionError):
    """A kernel or launch that would be wrong, or needlessly slow, on a GPU."""


def is_excused(kernel, table):
    """Whether the dict named `table`, in the kernel's module, gives a reason for this kernel."""
    return bool(kernel.py_func.__globals__.get(table, {}).get(kernel.py_func.__name__))
