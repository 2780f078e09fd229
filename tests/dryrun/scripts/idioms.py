"""Idioms that CUDA allows (`ok_`) and refuses, run in one process. Each prints how it ended.

A `bad_` one mixes devices, and a `stops_` one raises for another reason.
"""

import contextlib
import copy
import io
import os
import threading
import traceback

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import rnn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

NEW = not torch.__version__.startswith("1.12")


def gpu(*shape, **options):
    return torch.rand(*shape, device="cuda", **options)


def linear():
    return nn.Linear(3, 3).cuda()


def train(model, optimizer):
    model(gpu(2, 3)).sum().backward()
    optimizer.step()


def ok_questions_about_the_machine():
    assert torch.cuda.is_available() and torch.cuda.device_count() == 1
    torch.cuda.set_device(0)
    torch.cuda.manual_seed_all(1)
    torch.cuda.set_rng_state(torch.cuda.get_rng_state())
    assert torch.cuda.get_device_properties(0).total_memory > torch.cuda.memory_allocated()
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    with torch.cuda.device(0), torch.cuda.stream(torch.cuda.Stream()):
        start.record()
        end.record()
    torch.cuda.current_stream().wait_stream(torch.cuda.Stream())
    assert start.elapsed_time(end) >= 0


def ok_every_way_to_the_gpu():
    x = torch.ones(2)
    moved = [x.cuda(), x.cuda(0), x.to("cuda"), x.to(0), x.to(torch.device("cuda:0")), x.to(device="cuda")]
    moved += [
        x.to(gpu(1)),
        x.type_as(gpu(1)),
        x.type(torch.cuda.FloatTensor),
        x.type("torch.cuda.LongTensor"),
    ]
    moved += [torch.cuda.FloatTensor(2), torch.as_tensor(x, device=0), x.pin_memory().cuda(non_blocking=True)]
    moved += [x.to(torch.device(0)), nn.Linear(1, 1).to(0).weight, torch.as_tensor(np.ones(2), device="cuda")]
    assert all(one.is_cuda and one.device == torch.device("cuda:0") for one in moved)
    assert not x.is_cuda and x.cuda().type() == "torch.cuda.FloatTensor" and x.cuda().get_device() == 0


def ok_what_is_made_from_a_gpu_tensor_stays_there():
    x = gpu(3, 3)
    made = [x[0], x[[0, 1]], x[x > 0], x.T, x.data, x.detach(), x.new(2), x.new_zeros(2), x.new_tensor([1])]
    made += [torch.zeros_like(x), x.max(0).values, x.double(), x.to(torch.long), copy.deepcopy(x), 1 - x, -x]
    made += [
        next(iter(x)),
        torch.einsum("ij->i", x),
        nn.Parameter(x)[[0]],
        x.type(torch.int),
        torch.tensor(x),
    ]
    made += [torch.distributions.Normal(x, 1).sample(), F.one_hot(x.long(), 2), x.to_sparse().to_dense()]
    assert [one.is_cuda for one in made] == [True] * len(made)


def ok_ways_back():
    x = gpu(2)
    np.array([x.cpu().numpy(), x.to("cpu").numpy(), x.tolist(), torch.zeros_like(x, device="cpu").numpy()])
    np.greater(x.sum().item(), float(x[0]))
    np.array(torch.tensor([x[0], x[1]]))
    np.array(torch.LongTensor([x[0].long(), x[1].long()]))
    assert f"{x[0]:.2f} {x}" and x[0] >= 0


def ok_cpu_scalars():
    assert (gpu(2) * torch.tensor(2.0)).is_cuda and (torch.tensor(1.0) + gpu(1).sum()).is_cuda
    gpu(2).add_(torch.tensor(1.0))
    torch.where(gpu(2) > 0, gpu(2), torch.tensor(0.0))


def ok_gpu_scalars_as_plain_numbers():
    size = torch.tensor(2, device="cuda")
    made = [torch.arange(size), torch.zeros(size, 2), torch.ones(4).view(size, 2), torch.ones(4)[size]]
    made += [torch.ones(4)[:size], torch.ones(4).topk(size).values]
    assert not any(one.is_cuda for one in made)


def ok_cpu_indices():
    x = gpu(3, 3)
    assert x[torch.tensor([0]), torch.tensor([1])].is_cuda and x[np.array([0, 1])].is_cuda
    x[torch.tensor([True, False, True])] = 0
    x[0] = torch.ones(3)
    torch.ones(3, 3)[0:2] = x[:2]


def ok_crossing_calls():
    gpu(2).copy_(torch.ones(2))
    assert not torch.ones(4).view_as(gpu(2, 2)).is_cuda
    linear().load_state_dict(nn.Linear(3, 3).state_dict())
    torch.cat([gpu(0), gpu(2)])
    F.ctc_loss(gpu(5, 1, 4).log_softmax(2), torch.tensor([[1]]), torch.tensor([5]), torch.tensor([1]))


def ok_packed_sequences():
    layer = nn.LSTM(3, 3, batch_first=True).cuda()
    layer.flatten_parameters()
    packed = rnn.pack_padded_sequence(gpu(2, 4, 3), [2, 4], batch_first=True, enforce_sorted=False)
    states, lengths = rnn.pad_packed_sequence(layer(packed)[0])
    assert states.is_cuda and not lengths.is_cuda and not packed.batch_sizes.is_cuda


def ok_layers():
    nn.TransformerEncoderLayer(4, 2, 8).cuda()(gpu(3, 2, 4)).sum().backward()
    nn.Sequential(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2), nn.Dropout()).cuda()(gpu(2, 2, 3))
    nn.LazyLinear(2).cuda()(gpu(1, 3))
    nn.utils.weight_norm(nn.Linear(3, 3)).cuda()(gpu(1, 3))
    nn.utils.spectral_norm(nn.Linear(3, 3)).cuda()(gpu(1, 3))
    nn.CrossEntropyLoss(weight=torch.ones(3)).cuda()(gpu(2, 3), torch.tensor([0, -100]).cuda())


def ok_optimizers():
    kinds = [torch.optim.Adam, torch.optim.AdamW, torch.optim.RMSprop, torch.optim.Adagrad, torch.optim.NAdam]
    for kind in kinds:
        model = linear()
        optimizer = kind(model.parameters())
        train(model, optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
        train(model, optimizer)
    if NEW:
        train(model, torch.optim.AdamW(model.parameters(), fused=True))
    table = nn.Embedding(4, 2, sparse=True).cuda()
    table(torch.tensor([1]).cuda()).sum().backward()
    torch.optim.SparseAdam(list(table.parameters())).step()


def ok_gradients():
    model, x, kept = linear(), gpu(2, 3, requires_grad=True), []
    model.register_full_backward_hook(lambda module, inputs, outputs: kept.append(outputs[0]))
    y = model(x)
    y.register_hook(kept.append)
    (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    (slope * x).sum().backward()
    assert (kept[0] * y + kept[1] * y).is_cuda and (model.weight.grad + model.weight).is_cuda


def ok_recomputation():
    model = linear()
    for reentrant in (True, False):
        x = gpu(2, 3, requires_grad=True)
        checkpoint(lambda x: model(x) + gpu(3), x, use_reentrant=reentrant).sum().backward()


def ok_own_autograd_function():
    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x * 1

        @staticmethod
        def backward(context, gradient):
            return -gradient * context.saved_tensors[0] * torch.ones(2, device=gradient.device)

    Reverse.apply(gpu(2, requires_grad=True)).sum().backward()
    Reverse.apply(torch.ones(2, requires_grad=True)).detach().numpy()


def ok_mixed_and_half_precision():
    model, scaler = linear(), torch.cuda.amp.GradScaler()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with torch.autocast("cuda", dtype=torch.float16), torch.cuda.amp.autocast():
        loss = model(gpu(2, 3).half()).sum()
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    scaler.step(optimizer)
    scaler.update()
    linear().half()(gpu(2, 3).half()).softmax(1).float().sum().backward()


def ok_torchscript_and_compile():
    model = nn.Sequential(nn.Embedding(4, 3), nn.Linear(3, 3)).cuda()
    ids = torch.tensor([1]).cuda()
    assert (torch.jit.script(model)(ids) + gpu(3)).is_cuda
    torch.jit.trace(model, ids)(ids)
    if NEW:
        compiled = torch.compile(model)
        assert compiled(ids).is_cuda and "_orig_mod.0.weight" in compiled.state_dict()


def ok_saving_and_loading():
    def loaded(**options):
        stream = io.BytesIO()
        torch.save({"x": gpu(2), "y": torch.ones(2)}, stream)
        stream.seek(0)
        return [one.is_cuda for one in torch.load(stream, **options).values()]

    assert loaded() == [True, False]
    assert loaded(map_location="cpu") == loaded(map_location=lambda storage, _: storage) == [False, False]
    assert (
        loaded(map_location="cuda") == loaded(map_location=lambda storage, _: storage.cuda()) == [True, True]
    )


def ok_data_parallel():
    assert nn.DataParallel(nn.Linear(3, 3), device_ids=[0])(torch.ones(2, 3)).is_cuda
    os.environ.update(RANK="0", WORLD_SIZE="1")
    torch.distributed.init_process_group("nccl")
    model = nn.SyncBatchNorm.convert_sync_batchnorm(nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))).cuda()
    model = nn.parallel.DistributedDataParallel(model, device_ids=[0], output_device=0)
    for _ in range(2):
        train(model, torch.optim.SGD(model.parameters(), lr=0.1))
    torch.distributed.all_reduce(gpu(1))
    torch.distributed.all_gather_object([None], "metrics")
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


def ok_threads_workers_and_generators():
    made = []
    thread = threading.Thread(target=lambda: made.append(gpu(1)))
    thread.start()
    thread.join()
    assert made[0].is_cuda and gpu(1, generator=torch.Generator("cuda").manual_seed(1)).is_cuda
    for (batch,) in DataLoader(TensorDataset(torch.ones(4, 3)), 2, True, num_workers=1, pin_memory=True):
        assert not batch.is_cuda


def ok_default_device():
    if NEW:
        with torch.device("cuda"):
            assert nn.Linear(1, 1).weight.is_cuda
        with torch.device("meta"):
            assert nn.Linear(1, 1).to_empty(device="cuda").weight.is_cuda
    torch.set_default_tensor_type("torch.cuda.FloatTensor")
    assert (torch.zeros(2) + torch.Tensor(2)).is_cuda
    torch.set_default_tensor_type(torch.FloatTensor)
    assert not torch.zeros(2).is_cuda


def ok_asking_numpy_first():
    x = gpu(2)
    try:
        np.asarray(x)
    except TypeError:
        x.cpu().numpy()


def ok_one_element_tensors_as_sizes():
    size, x = torch.tensor([2]), gpu(4, 2)
    made = [x.view(size, -1), x.repeat(size, 1), F.pad(x, (0, size))]
    assert all(one.is_cuda for one in made) and not torch.ones(4).view(size.cuda(), -1).is_cuda


def ok_questions_about_the_libraries():
    assert torch.backends.cudnn.is_available() and torch.backends.cudnn.version() > 7000
    assert torch.backends.cuda.is_built() and torch.cuda.nccl.version() > (2,)
    assert int(os.environ["CUDA_VISIBLE_DEVICES"]) == 0
    generator = torch.Generator("cuda")
    assert torch.randperm(3, generator=generator, device=generator.device).is_cuda


def ok_what_only_a_gpu_has_kernels_for():
    if NEW:
        with nn.attention.sdpa_kernel(nn.attention.SDPBackend.EFFICIENT_ATTENTION):
            F.scaled_dot_product_attention(*gpu(3, 1, 2, 4, 8))
        with torch.autocast("cuda", torch.bfloat16):
            nn.LSTM(3, 3).cuda()(gpu(2, 1, 3).bfloat16())


def ok_function_transforms():
    if NEW:
        assert torch.vmap(torch.func.grad(lambda x: x.square().sum()))(gpu(2, 3)).is_cuda


def ok_data_parallel_in_other_forms():
    class Unpacking(nn.DataParallel):
        def scatter(self, inputs, keywords, devices):
            return [(inputs[0]["x"].cuda(),)], [keywords]

    assert nn.parallel.data_parallel(linear(), torch.ones(2, 3), range(1)).is_cuda
    assert Unpacking(linear())({"x": torch.ones(2, 3)}).is_cuda


def ok_loading_torchscript():
    stream = io.BytesIO()
    torch.jit.save(torch.jit.script(nn.Linear(3, 3)), stream)
    stream.seek(0)
    assert torch.jit.load(stream, map_location="cuda").weight.is_cuda


def ok_a_library_that_asks_numpy_first():
    source = "def plain(x):\n try: return np.array(x)\n except Exception: pass\n return x.tolist()"
    names = {"np": np}
    exec(compile(source, "/lib/site-packages/library.py", "exec"), names)
    names["plain"](gpu(2))


def ok_a_refusal_that_never_gets_out_of_numpy():
    # As numpy 1.19 does in C, with each 0-dim tensor of a list.
    source = "def number(x):\n try: return x.__array__()\n except TypeError: pass\n return int(x)"
    names = {}
    exec(compile(source, "/lib/site-packages/numpy/old.py", "exec"), names)
    assert [names["number"](one) for one in gpu(50)] == [0] * 50


def ok_generators_on_their_own_device():
    generator, x = torch.Generator("cuda"), gpu(2)
    x.normal_(generator=generator).bernoulli_(generator=copy.deepcopy(generator))
    torch.randn(2, generator=torch.Generator()).cuda()
    torch.randn(2, generator=torch.manual_seed(0))
    scripted = torch.jit.script(linear())(gpu(3))
    gpu(2, generator=torch.Generator(scripted.device))
    torch.set_rng_state(torch.get_rng_state().cuda().cpu())
    torch.cuda.set_rng_state_all(torch.cuda.get_rng_state_all())


def ok_cross_entropy_that_autocast_does_not_reach():
    @torch.cuda.amp.custom_fwd(cast_inputs=torch.float32)
    def wide(context, x):
        return F.binary_cross_entropy(x, x)

    with torch.autocast("cuda"):
        F.binary_cross_entropy_with_logits(gpu(2), gpu(2))
        F.binary_cross_entropy(torch.rand(2), torch.rand(2))
        wide(linear(), gpu(2))
        with torch.cuda.amp.autocast(enabled=False):
            nn.BCELoss()(gpu(2), gpu(2))
    with torch.autocast("cpu"):
        nn.BCELoss()(gpu(2), gpu(2))


def scaled_step(scaler, dtype=torch.float16, **options):
    model = linear().to(dtype)
    scaler.scale(model(gpu(2, 3, dtype=dtype)).sum()).backward()
    scaler.step(torch.optim.Adam(model.parameters(), **options))


def ok_scalers_that_take_half_weights():
    scaled_step(torch.cuda.amp.GradScaler(enabled=False))
    scaled_step(torch.cuda.amp.GradScaler(), torch.bfloat16)
    lenient = torch.cuda.amp.GradScaler()
    lenient._unscale_grads_ = lambda *arguments: {}
    scaled_step(lenient)
    if NEW:
        scaled_step(torch.amp.GradScaler("cuda"), fused=True)


def adam_after_a_step():
    model = linear()
    optimizer = torch.optim.Adam(model.parameters(), **{"fused" if NEW else "capturable": True})
    train(model, optimizer)
    return model, optimizer


def ok_step_counters_restored_to_the_gpu():
    model, optimizer = adam_after_a_step()
    optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    train(model, optimizer)


def stops_at_a_cpu_generator():
    gpu(2, generator=torch.Generator())


def stops_at_a_gpu_generator():
    torch.ones(2).normal_(generator=torch.Generator("cuda"))


def stops_at_a_random_state_on_the_gpu():
    torch.set_rng_state(torch.get_rng_state().cuda())


def stops_at_the_gpus_random_state_on_the_gpu():
    torch.cuda.set_rng_state_all([state.cuda() for state in torch.cuda.get_rng_state_all()])


def stops_at_cross_entropy_under_autocast():
    with torch.cuda.amp.autocast():
        nn.BCELoss()(gpu(2), gpu(2))


def stops_at_a_scaler_with_half_weights():
    scaled_step(torch.cuda.amp.GradScaler())


def bad_step_counters():
    model, optimizer = adam_after_a_step()
    for state in optimizer.state.values():
        state["step"] = state["step"].cpu()
    model(gpu(2, 3)).sum().backward()
    optimizer.step()


def bad_empty_start_of_a_concatenation():
    torch.cat([torch.tensor([]), gpu(2)])


def bad_swallowed_by_the_script():
    x = gpu(2)
    with contextlib.suppress(TypeError):
        np.asarray(x)
    x.cpu()
    raise TypeError


def bad_pinning():
    list(DataLoader(TensorDataset(gpu(2)), pin_memory=True))


def bad_gpu_data_set_with_workers():
    list(DataLoader(TensorDataset(gpu(2)), num_workers=1))


def bad_values_scattered_by_a_list():
    gpu(3)[[0, 1]] = torch.ones(2)


def bad_numpy_method():
    gpu(2).numpy()


def bad_numpy_comparison():
    np.greater(gpu(2).mean(), 0.5)


def bad_numpy_mean_of_a_list():
    np.mean([gpu(2).mean(), gpu(2).mean()])


def bad_numpy_on_a_gradient():
    model = linear()
    model(gpu(1, 3)).sum().backward()
    model.weight.grad.numpy()


def bad_input_left_behind():
    linear()(torch.ones(2, 3))


def bad_model_left_behind():
    nn.Embedding(3, 3)(torch.tensor([1]).cuda())


def bad_result_of_indexing():
    gpu(3)[torch.tensor([0, 1])] + torch.ones(2)


def bad_legacy_type():
    gpu(2).type(torch.FloatTensor) * gpu(2)


def bad_from_numpy():
    torch.from_numpy(np.ones(2)) + gpu(2)


def bad_gpu_scalar_times_cpu_vector():
    torch.ones(2) * gpu(2).sum()


def bad_accumulator():
    total = torch.tensor(0.0)
    total += gpu(2).sum()


def bad_stack_of_scalars():
    torch.stack([torch.tensor(0.0), gpu(2).sum()])


def bad_loss_weight():
    nn.CrossEntropyLoss(weight=torch.ones(3))(gpu(2, 3), torch.tensor([0, 1]).cuda())


def bad_mask():
    gpu(2).masked_fill(torch.tensor([True, False]), 0)


def bad_scattered_values():
    gpu(3)[torch.tensor([0, 1]).cuda()] = torch.ones(2)


def bad_hidden_state():
    nn.GRU(3, 3).cuda()(gpu(2, 1, 3), torch.zeros(1, 1, 3))


def bad_lengths():
    rnn.pack_padded_sequence(gpu(4, 2, 3), torch.tensor([4, 2]).cuda())


def bad_optimizer_state_loaded_before_the_move():
    model = nn.Linear(3, 3)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(1, 3)).sum().backward()
    optimizer.step()
    model.cuda()(gpu(1, 3)).sum().backward()
    optimizer.step()


def bad_gpu_in_a_worker():
    class Moved(TensorDataset):
        def __getitem__(self, index):
            return torch.ones(1).cuda()

    list(DataLoader(Moved(torch.ones(1)), num_workers=1))


def bad_since_1_13_gpu_index():
    torch.ones(3)[torch.tensor([0, 1]).cuda()]


if __name__ == "__main__":
    for name, idiom in list(globals().items()):
        if name.startswith(("ok_", "bad_", "stops_")):
            try:
                idiom()
            except Exception as error:
                print(f"raised {name}", traceback.format_exc() if name.startswith("ok_") else error)
            else:
                print(f"ran {name} ")
