"""Matrix products."""

from .calls import asv_suite
from .lazy import F, nb, torch
from .rows import Row, extra, label, normal, op

ROWS = [
    *(
        Row(
            f"linear {label(n, k, m)}",
            "core",
            [normal(n, k), normal(m, k), normal(m)],
            op("linear"),
            torch=lambda x, w, b: F.linear(x, w, b),
            jax=lambda x, w, b: x @ w.T + b,
            numpy=lambda x, w, b: (x @ w.T + b, lambda g: (g @ w, g.T @ x, g.sum(0))),
            flops=6 * n * k * m if n >= 256 else None,
        )
        for n, k, m in [(1, 512, 512), (64, 64, 128), (256, 512, 512), (1024, 1024, 1024)]
    ),
    Row(
        "matmul (64,128,64) by (64,64,128)",
        "core",
        [normal(64, 128, 64), normal(64, 64, 128)],
        op("matmul"),
        torch=lambda a, b: a @ b,
        jax=lambda a, b: a @ b,
        numpy=lambda a, b: (a @ b, lambda g: (g @ b.mT, a.mT @ g)),
        flops=6 * 64 * 128 * 64 * 128,
    ),
    extra("squared_distances", normal(1024, 64), normal(1024, 64), torch=lambda a, b: torch.cdist(a, b) ** 2),
    Row(
        "gemm",
        "extra",
        [normal(512, 512)] * 3,
        lambda a, b, out: lambda: (nb.gemm(a, b, out, 1.0, 0.5), out)[1],
        torch=lambda a, b, out: lambda: out.addmm_(a, b, beta=0.5),
        mode="step",
        covers=["gemm"],
        flops=2 * 512**3,
    ),
    Row(
        "axpy",
        "extra",
        [normal(2**22)] * 2,
        lambda x, y: lambda: (nb.axpy(0.5, x, y), y)[1],
        torch=lambda x, y: lambda: y.add_(x, alpha=0.5),
        mode="step",
        covers=["axpy"],
        bytes=12 * 2**22,
    ),
]
Suite = asv_suite(ROWS)
