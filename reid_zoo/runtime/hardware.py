"""Choosing a device and a precision."""

import ctypes
import os
import platform

import torch

PRECISIONS = {
    **dict.fromkeys(("float32", "fp32", "32"), torch.float32),
    **dict.fromkeys(("bfloat16", "bf16"), torch.bfloat16),
    **dict.fromkeys(("float16", "fp16", "16"), torch.float16),
    "int8": torch.int8,
}
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from malloc.h


if hasattr(os, "register_at_fork"):  # OpenMP's threads do not survive a fork, and a child would wait for them for ever
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def choose_device(device: str | torch.device | None) -> torch.device:
    """The named device if it can be used; without a name, a CUDA GPU if there is one, else the CPU."""
    try:
        return torch.empty(0, device=device or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"Cannot use the device {device!r}: {str(error).splitlines()[0]}") from error


def choose_dtype(precision: str | torch.dtype, auto: torch.dtype) -> torch.dtype:
    name = str(precision).removeprefix("torch.").removesuffix("-mixed").removesuffix("-true")
    if name not in (*PRECISIONS, "auto"):
        raise ValueError(f"precision must be auto, float32, bfloat16, float16 or int8; got {precision!r}.")
    return PRECISIONS.get(name, auto)


def training_precision(accelerator: str) -> str:
    """Lightning's name for mixed precision where the hardware computes it natively. Emulating it is slower."""
    if accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        return "bf16-mixed" if fast_half(torch.device("cuda")) else "16-mixed"
    return "bf16-mixed" if accelerator in ("auto", "cpu") and fast_half(torch.device("cpu")) else "32-true"


def fast_half(device: torch.device) -> bool:
    """Whether it computes bfloat16 natively."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and uses_avx512("bf16")


def uses_avx512(extension: str) -> bool:
    """Whether the processor has it, and torch is not held to older instructions by ATEN_CPU_CAPABILITY."""
    present = torch.cpu.get_capabilities().get(f"avx512_{extension}", False)
    return present and torch.backends.cpu.get_cpu_capability() == "AVX512"


def compile_mode(device: torch.device, accumulated_batches: int) -> str | None:
    """CUDA graphs, unless gradients add up over batches: each replay would overwrite them."""
    return "reduce-overhead" if device.type == "cuda" and accumulated_batches == 1 else None


def memory_format(device: torch.device) -> torch.memory_format:
    """The layout for training. On Apple's GPUs, torch 2.11 and 2.12 give channels-last batch norm wrong gradients."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's activations back to the system, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def describe(device: torch.device, processes: int) -> str:
    if device.type == "cuda":
        return f"{processes} x {torch.cuda.get_device_name(device)}"
    if device.type == "cpu":
        return f"{os.process_cpu_count()} {platform.machine()} CPU cores ({torch.backends.cpu.get_cpu_capability()})"
    return f"{processes} x {device.type}"
