"""Training in several processes under torchrun. They share the batches and average their gradients."""

import atexit
import os
from dataclasses import dataclass

import torch
from torch import distributed, nn


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1

    @property
    def leads(self) -> bool:
        """One rank writes the run's files."""
        return self.rank == 0

    def batch_number(self, step: int) -> int:
        return step * self.count + self.rank

    def wait_for_all(self) -> None:
        if self.count > 1:
            distributed.barrier()

    def average_gradients(self, model: nn.Module) -> None:
        """Not DistributedDataParallel, because the losses call a model's parts and a batch may skip some."""
        if self.count == 1:
            return
        parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        flat = torch.cat([(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in parameters])
        distributed.all_reduce(flat)
        for parameter, part in zip(parameters, flat.split([p.numel() for p in parameters]), strict=True):
            parameter.grad = torch.empty_like(parameter).copy_(part.view(parameter.shape) / self.count)


def join_ranks(device: torch.device) -> Ranks:
    if not distributed.is_torchelastic_launched() or int(os.environ["WORLD_SIZE"]) == 1:
        return Ranks()
    if not distributed.is_initialized():  # The group is kept, for the next of several runs.
        if device.type == "cuda":
            torch.cuda.set_device(device)
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(distributed.destroy_process_group)
    return Ranks(distributed.get_rank(), distributed.get_world_size())
