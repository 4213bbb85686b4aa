"""Steps of real PyTorch work for one rank, timed, with a digest that every transport must reproduce."""

import hashlib
import statistics
import time
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import bf16_compress_hook, fp16_compress_hook
from torch.distributed.fsdp import FullyShardedDataParallel, MixedPrecision
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.nn.attention import SDPBackend, sdpa_kernel

UNTIMED, TIMED = 3, 10
ON_GPU = dist.get_backend() == "nccl"
DEVICE = torch.device("cuda:0" if ON_GPU else "cpu")
RANK, RANKS = dist.get_rank(), dist.get_world_size()
# GPT-2's shape on a GPU, and a toy on the CPU.
WIDTH, LAYERS, CONTEXT = (768, 12, 512) if ON_GPU else (48, 2, 16)
BATCH = 4


class Transformer(nn.Module):
    """A language model over bytes."""

    def __init__(self):
        super().__init__()
        self.embed, self.place = nn.Embedding(256, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 12, 4 * WIDTH, 0.0, "gelu", batch_first=True, norm_first=True)
            for _ in range(LAYERS)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 256))

    def forward(self, tokens):
        mask = nn.Transformer.generate_square_subsequent_mask(CONTEXT, device=DEVICE)
        state = self.embed(tokens) + self.place.weight
        for block in self.blocks:
            state = block(state, mask, is_causal=True)
        return self.head(state)


def with_ddp(model, hook=None):
    model = nn.parallel.DistributedDataParallel(model)
    if hook:
        model.register_comm_hook(None, hook)
    return model


def with_fsdp(model):
    return FullyShardedDataParallel(
        model,
        auto_wrap_policy=ModuleWrapPolicy([nn.TransformerEncoderLayer]),
        mixed_precision=MixedPrecision(torch.bfloat16, torch.bfloat16),
        device_id=DEVICE,
    )


# Each workload returns a function that takes one step, and the tensors that hold its result.


def training(distribute):
    torch.manual_seed(0)
    model = distribute(Transformer().to(DEVICE))
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4)
    text = torch.tensor(list(Path(statistics.__file__).read_bytes()), device=DEVICE)
    chooser = torch.Generator().manual_seed(RANK)

    def step():
        starts = torch.randint(len(text) - CONTEXT - 1, (BATCH,), generator=chooser).tolist()
        batch = torch.stack([text[start : start + CONTEXT + 1] for start in starts])
        with torch.autocast(DEVICE.type, torch.bfloat16):
            scores = model(batch[:, :-1]).flatten(0, 1).float()
        optimizer.zero_grad()
        nn.functional.cross_entropy(scores, batch[:, 1:].flatten()).backward()
        optimizer.step()

    return step, list(model.parameters())


def decoding():
    """One token of tensor-parallel inference: 64 small all-reduces, on a GPU from a CUDA graph."""
    torch.manual_seed(RANK)
    start = torch.randn(8, 4096).bfloat16().to(DEVICE)
    state = start.clone()

    def step():
        state.copy_(start)
        for _ in range(64):
            dist.all_reduce(state)
            state.mul_(0.5 / RANKS).add_(start)

    if not ON_GPU:
        return step, [state]
    step()  # connects, which a capture may not
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay, [state, start]  # the graph does not keep its input alive


def experts():
    """Eight exchanges of a mixture of experts, with uneven shares."""

    def rows(source, target):
        return 200 + 137 * ((source + 2 * target) % 5)

    sent, received = [rows(RANK, peer) for peer in range(RANKS)], [rows(peer, RANK) for peer in range(RANKS)]
    torch.manual_seed(RANK)
    tokens = torch.randn(sum(sent), 4 * WIDTH).bfloat16().to(DEVICE)
    arrived = tokens.new_zeros(sum(received), 4 * WIDTH)

    def step():
        for _ in range(8):
            dist.all_to_all_single(arrived, tokens, received, sent)

    return step, [arrived]


WORKLOADS = {
    "ddp": partial(training, with_ddp),
    # PyTorch allows the bf16 hook only with NCCL.
    "ddp-hook": partial(
        training, partial(with_ddp, hook=bf16_compress_hook if ON_GPU else fp16_compress_hook)
    ),
    "fsdp": partial(training, with_fsdp),
    "decoding": decoding,
    "experts": experts,
}


def measure(workload):
    step, results = workload()
    times = []
    for _ in range(UNTIMED + TIMED):
        began = time.perf_counter()
        step()
        if ON_GPU:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    digest = hashlib.sha256()
    for result in results:
        assert result.isfinite().all(), "a result is not finite, so its digest would prove little"
        digest.update(result.detach().float().cpu().numpy().tobytes())
    return statistics.median(times[UNTIMED:]), digest.hexdigest()[:16]


def run():
    # The fused kernels for attention add in no fixed order.
    torch.use_deterministic_algorithms(True, warn_only=True)
    with sdpa_kernel(SDPBackend.MATH):
        for name, workload in WORKLOADS.items():
            seconds, digest = measure(workload)
            print(f"STEP {name} {seconds * 1e3:.2f} ms {digest}", flush=True)
