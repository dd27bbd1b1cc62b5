"""Where a network runs, in which precision, and among which processes."""

import atexit
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from isptune.errors import IsptuneError
from isptune.processes import worker_processes


def choose_device(wanted: str = "auto") -> torch.device:
    """CUDA when present, and this process's own GPU among several."""
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index, count = int(os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
    if index >= count:
        raise IsptuneError(f"device: each process needs a CUDA GPU of its own, and this machine has {count}")
    return torch.device("cuda", index)


def mixed_precision(device: torch.device, precision: str = "auto") -> torch.autocast:
    """A context for a network's forward pass."""
    if precision != "auto":
        enabled = precision == "bfloat16"
    elif device.type == "cuda":
        enabled = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        enabled = torch.cpu.get_capabilities().get("avx512_bf16", False)
    # A cache of cast weights would go stale inside a CUDA graph.
    return torch.autocast(device.type, torch.bfloat16, enabled, cache_enabled=False)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make the block repeatable, such as a model's initialisation, and leave the caller's generator alone."""
    cudnn = torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True)
    with torch.random.fork_rng(devices=[]), cudnn:
        torch.manual_seed(seed)
        yield


def is_leader() -> bool:
    """Whether this process writes the files: the first under `torchrun`, or the only one."""
    return int(os.environ.get("RANK", 0)) == 0


def join_processes(device: torch.device, address: str) -> tuple[int, int]:
    """Join the processes that the environment names, if any. Returns (rank, number of processes)."""
    rank, size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if size > 1 and not distributed.is_available():
        raise IsptuneError("processes: this build of PyTorch cannot train in several processes")
    if size > 1 and not distributed.is_initialized():
        # The group is kept for the life of the process: torchrun's store cannot be joined twice.
        backend = "nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo"
        distributed.init_process_group(backend, address, rank=rank, world_size=size)
        atexit.register(distributed.destroy_process_group)
    return rank, size


def launch(work: Callable[[str], Any], size: int) -> Any:
    """Run `work(address)` in `size` new processes, as `torchrun` would. Returns the first one's result."""
    threads, pool = max(1, torch.get_num_threads() // size), worker_processes(size)

    def child(rank: int, address: str) -> Any:
        os.environ |= {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": str(size)}
        torch.set_num_threads(threads)
        return work(address)

    with tempfile.TemporaryDirectory() as folder:
        try:
            children = [pool.submit(child, rank, Path(folder, "group").as_uri()) for rank in range(size)]
            for ended in as_completed(children):  # After one has failed, the others would wait for it.
                ended.result()
        except BrokenExecutor as error:
            raise IsptuneError(f"a training process ended early: {' '.join(str(error).split())}") from None
        finally:
            pool.shutdown(kill_workers=True)
    return children[0].result()
