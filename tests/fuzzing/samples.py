"""Healthy files of each format, written by the real libraries: `python -m tests.fuzzing.samples FOLDER`."""

import argparse
import gzip
import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from tests.models import LanguageModel, save, words, write, write_dictionary
from tests.support import ROOT, invoke

MAKERS = []


def maker(make):
    """`make` fills the working folder, and yields a sample's file, command and options."""
    MAKERS.append(make)
    return make


def model():
    torch.manual_seed(0)
    return LanguageModel(vocab=9, dim=2, inner=3, depth=1)


def training_state():
    network = model()
    optimizer = torch.optim.Adam(network.parameters())
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=9)
    network.lm_head.bias.sum().backward()
    optimizer.step()
    return {
        "model": network.state_dict(),
        "optimizer": optimizer.state_dict(),
        "scheduler": scheduler.state_dict(),
        "args": argparse.Namespace(num_heads=2, lr=0.1),
        "vocab": {word: index for index, word in enumerate(words(9))},
    }


@maker
def torch_files():
    save("good.pt", model())
    save("zip.pt", training_state())
    save("legacy.pt", training_state(), _use_new_zipfile_serialization=False)
    torch.save(model(), "module.pt")
    save_file(model().state_dict(), "m.safetensors")
    for file in ("zip.pt", "legacy.pt", "m.safetensors"):
        yield file, f"inspect {file} --values", {"is_sized": True}
    yield "zip.pt", "diff zip.pt good.pt --resume --values", {"member": "zip/data.pkl", "is_sized": True}
    yield "module.pt", "inspect module.pt", {"member": "module/data.pkl", "is_sized": True}


@maker
def other_weights():
    import gguf
    import torch.distributed.checkpoint as dcp

    arrays = {name: tensor.numpy() for name, tensor in model().state_dict().items()}
    np.savez("m.npz", **arrays)
    torch.jit.save(torch.jit.script(torch.nn.Sequential(torch.nn.Linear(2, 3))), "script.pt")
    dcp.save({"model": model().state_dict(), "step": 3}, checkpoint_id="dcp", no_dist=True)
    writer = gguf.GGUFWriter("m.gguf", "llama")
    writer.add_token_list(words(9))
    writer.add_block_count(1)
    writer.add_tensor("token_embd.weight", np.ones((9, 8), "float32"))
    for part in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file):
        part()
    writer.close()
    for file in ("m.npz", "m.gguf", "script.pt"):
        yield file, f"inspect {file} --values", {"is_sized": True}
    yield "m.gguf", "vocab m.gguf", {}
    yield "m.npz", "inspect m.npz --values", {"member": "lm_head.bias.npy", "is_sized": True}
    yield "script.pt", "inspect script.pt", {"member": "script/data.pkl", "is_sized": True}
    for file in (".metadata", "__0_0.distcp"):
        yield f"dcp/{file}", "inspect dcp --values", {"is_sized": True}


@maker
def nemo_archive():
    import tarfile

    save("nemo/model_weights.ckpt", model().state_dict())
    write("nemo/model_config.yaml", "encoder: {d_model: 8}\n")
    with tarfile.open("m.nemo", "w", format=tarfile.USTAR_FORMAT) as archive:
        archive.add("nemo", ".")
    # A tar archive ends in padding, and one that is cut there still opens.
    yield "m.nemo", "inspect m.nemo --values", {}


@maker
def zero_shards():
    shutil.copytree(ROOT / "tests/formats/checkpoints/deepspeed_saves/stage3", "zero")
    for kind in ("model", "optim"):
        stem = f"zero_pp_rank_0_mp_rank_00_{kind}_states"
        yield f"zero/global_step1/{stem}.pt", "inspect zero --values", {"member": f"{stem}/data.pkl"}


@maker
def model_folders():
    import peft
    import transformers

    sizes = {"hidden_size": 2, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 2}
    config = transformers.BertConfig(
        vocab_size=14, max_position_embeddings=8, id2label={0: "a", 1: "b"}, **sizes
    )
    network = transformers.BertForSequenceClassification(config)
    network.save_pretrained("base", max_shard_size=300)
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words(9)]
    transformers.BertTokenizer({token: index for index, token in enumerate(tokens)}).save_pretrained("base")
    peft.get_peft_model(network, peft.LoraConfig(r=1)).save_pretrained("adapter")
    yield "base/model.safetensors.index.json", "inspect base", {}
    for file in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        yield f"base/{file}", "vocab base --checkpoint base", {}
    yield "adapter/adapter_config.json", "diff adapter base", {}


@maker
def rewritten_files():
    save("m.pt", training_state())
    save("legacy.pt", training_state(), _use_new_zipfile_serialization=False)
    write("new.json", json.dumps({word: index for index, word in enumerate(words(12)[::-1])}))
    yield "m.pt", "fix m.pt new.json --resume -o out.pt --force", {"member": "m/data.pkl", "is_sized": True}
    yield "legacy.pt", "fix legacy.pt new.json -o out.safetensors --force", {"is_sized": True}


@maker
def fairseq_files():
    shutil.copytree(ROOT / "fixtures/old-bin", "old-bin")
    shutil.copy(ROOT / "fixtures/old.pt", "old.pt")
    for file, is_sized in (
        ("valid.de-en.de.idx", True),
        ("valid.de-en.de.bin", True),
        ("dict.de.txt", False),
    ):
        yield f"old-bin/{file}", "vocab old-bin", {"is_sized": is_sized}
    shutil.copytree(ROOT / "fixtures/data-bin", "data-bin")
    yield "data-bin/valid.de-en.en.idx", "reindex data-bin --to old-bin -o out --force", {"is_sized": True}
    yield "old-bin/preprocess.log", "vocab old-bin", {}


@maker
def vocabularies():
    ids = {word: index for index, word in enumerate(words(9))}
    save("m.pt", model())
    write("vocab.pkl", pickle.dumps((ids, dict(enumerate(ids))), 2))
    write("map.json", json.dumps({"ix_to_word": dict(enumerate(ids))}))
    write("tokens.txt", "\n".join(ids))
    for file in ("vocab.pkl", "map.json", "tokens.txt"):
        yield file, f"diff m.pt {file}", {}


@maker
def encoded_data():
    import h5py
    import pyarrow.feather
    import pyarrow.parquet

    ids = np.arange(24, dtype="int16").reshape(4, 6)
    lines = "".join(json.dumps({"ids": row}) + "\n" for row in ids.tolist())
    np.save("ids.npy", ids)
    np.savez_compressed("d.npz", ids=ids)
    write("d.jsonl", lines)
    write("d.jsonl.gz", gzip.compress(lines.encode(), mtime=0))
    torch.save({"ids": torch.from_numpy(ids)}, "d.pt")
    pyarrow.parquet.write_table(pyarrow.table({"ids": ids.tolist()}), "d.parquet")
    pyarrow.feather.write_feather(pyarrow.table({"ids": ids.tolist()}), "d.arrow", "uncompressed")
    with h5py.File("d.h5", "w") as file:
        file["ids"] = ids
    yield "ids.npy", "vocab ids.npy --field ids.npy=30", {"is_sized": True}
    for file in ("d.npz", "d.jsonl.gz", "d.pt", "d.parquet", "d.arrow", "d.h5", "d.jsonl"):
        yield file, f"vocab {file} --field ids=30", {"is_sized": file != "d.jsonl"}


@maker
def specs_and_configs():
    save("m.pt", training_state())
    save("new/m.pt", model())
    write_dictionary("new/dict.txt", words(5))
    invoke("spec", "new", "-o", "spec.yaml")
    invoke("spec", "m.pt", "-o", "spec.json")
    write(
        "config.yaml", "dim: 2\nmodel: &m\n  num_heads: ${dim}\nother: *m\noptim: {lr: 0.1}\nmax_steps: 90\n"
    )
    yield "spec.yaml", "diff new/m.pt spec.yaml", {}
    for file in ("spec.json", "config.yaml"):
        yield file, f"diff m.pt {file} --resume", {}


SCRIPT = """\
#!/bin/bash
#SBATCH --nodes=1
base=${1:-m}; files=("$base.pt" other)
train() { torchrun --nproc_per_node=$((1 + 1)) train.py --resume "$1" --save_dir "out/${2%.*}"; }
cd "$(dirname "$0")"
for seed in {1..2}; do
  case $seed in
    1) [[ -f ${files[0]} ]] && train "${files[0]}" $seed ;;
    *) if [ "$base" = m ]; then python train.py --init_checkpoint ${base/x/y}.pt \\
         --lr 1e-3 > log 2>&1; fi ;;
  esac
done
"""


@maker
def scripts_and_gates():
    save("m.pt", model())
    write("train.py", "")
    write("train.sh", SCRIPT)
    gate = (
        '[[diff]]\ncheckpoint = "m.pt"\ntarget = "m.pt"\nallow = ["a.*"]\n[[launch]]\nscript = "train.sh"\n'
    )
    write("ckptcheck.toml", gate)
    yield "train.sh", "launch train.sh", {}
    yield "ckptcheck.toml", "check", {}


@maker
def raw_text():
    import pyarrow.parquet

    shutil.copytree(ROOT / "fixtures/chat/base", "base")
    lines = (ROOT / "fixtures/chat/chats.jsonl").read_text().splitlines()[:2]
    write("chats.jsonl", "\n".join(lines))
    write("array.json", f"[{','.join(lines)}]")
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([*map(json.loads, lines)]), "chats.parquet")
    write("texts.csv", 'text\n"the cat, the dog"\nthe dog\n')
    for file in ("chats.jsonl", "array.json", "chats.parquet", "texts.csv"):
        yield file, f"vocab {file} --checkpoint base --show 1", {"is_slow": True}
    for file in ("chat_template.jinja", "tokenizer.json"):
        yield f"base/{file}", "vocab chats.jsonl --checkpoint base", {"is_slow": True}


@maker
def class_labels():
    from PIL import Image

    write("yolo/data.yaml", "train: images/train\nnames: {0: cat, 1: dog}\n")
    write("yolo/labels/train/1.txt", "0 0.5 0.5 0.1 0.1\n1 0.2 0.2 0.1 0.1\n")
    boxes = [{"id": 1, "image_id": 1, "category_id": 1}]
    coco = {"images": [{"id": 1}], "annotations": boxes, "categories": [{"id": 1, "name": "cat"}]}
    write("coco.json", json.dumps(coco))
    write("labels.csv", "image,label\na.png,0\nb.png,1\n")
    os.mkdir("masks")
    Image.fromarray(np.eye(4, dtype="uint8")).save("masks/1.png")
    for file in ("data.yaml", "labels/train/1.txt"):
        yield f"yolo/{file}", "vocab yolo", {}
    yield "coco.json", "vocab coco.json --field category_id=2", {}
    yield "labels.csv", "vocab labels.csv --field label=2", {}
    yield "masks/1.png", "vocab masks --field masks=2", {}


@maker
def conversions_and_adapters():
    for name in ("base", "adapter"):
        shutil.copytree(ROOT / "fixtures/chat" / name, name)
    save("old.pt", model())
    save_file({f"net.{name}": value for name, value in model().state_dict().items()}, "new.safetensors")
    save_file({"mid_block.proj.weight": torch.zeros(4, 6)}, "unet.safetensors")
    factors = {
        "lora_down.weight": torch.ones(2, 6),
        "lora_up.weight": torch.ones(4, 2),
        "alpha": torch.ones(()),
    }
    kohya = {f"lora_unet_mid_block_proj.{name}": value for name, value in factors.items()}
    save_file(kohya, "lora.safetensors", {"ss_network_dim": "2"})
    yield "new.safetensors", "same old.pt new.safetensors", {"is_sized": True}
    yield "lora.safetensors", "diff lora.safetensors unet.safetensors", {"is_sized": True}
    for file in ("adapter_config.json", "adapter_model.safetensors"):
        yield f"adapter/{file}", "fix adapter base --merge -o merged --force", {}


@maker
def megatron_ranks():
    arguments = argparse.Namespace(tensor_model_parallel_size=2, pipeline_model_parallel_size=1)
    for rank in range(2):
        state = {"model": {"mlp.weight": torch.zeros(2, 2)}, "args": arguments, "iteration": 3}
        save(f"run/iter_0000003/mp_rank_0{rank}/model_optim_rng.pt", state)
    write("run/latest_checkpointed_iteration.txt", "3")
    yield "run/latest_checkpointed_iteration.txt", "inspect run", {}
    yield (
        "run/iter_0000003/mp_rank_00/model_optim_rng.pt",
        "inspect run",
        {"member": "model_optim_rng/data.pkl"},
    )


PROGRAM = """\
import argparse, torch
from torch import nn
class Net(nn.Module):
    def __init__(self, heads=2):
        self.lm_head = nn.Linear(2, 9)
parser = argparse.ArgumentParser()
parser.add_argument("--init", default="run/m.pt")
parser.add_argument("--num_heads", type=int, default=2)
args = parser.parse_args()
saved = torch.load(args.init, weights_only=False)
Net(args.num_heads).load_state_dict(saved["model"], strict=False)
"""


@maker
def programs_and_saved_configs():
    save("run/m.pt", training_state())
    write("run/.hydra/config.yaml", "model: {depth: 1, name: '${model.depth}'}\n")
    write("config.py", "width = 2\nmodel = dict(depth=1, num_heads=width * 1)\n")
    write("train.py", PROGRAM)
    for file in ("run/.hydra/config.yaml", "config.py"):
        yield file, "diff run/m.pt config.py", {}
    yield "train.py", "launch train.py", {}


@maker
def trainer_configs():
    shutil.copytree(ROOT / "fixtures/chat/base", "base")
    write(
        "data/dataset_info.json", json.dumps({"own": {"file_name": "own.json", "columns": {"prompt": "q"}}})
    )
    write("data/own.json", json.dumps([{"q": "the cat", "output": "the dog"}]))
    settings = "stage: sft\nfinetuning_type: lora\nlora_target: q_proj\ndataset: own\ncutoff_len: 64\n"
    write("sft.yaml", f"model_name_or_path: base\n{settings}output_dir: out\n")
    for file in ("sft.yaml", "data/dataset_info.json"):
        yield file, "launch -- llamafactory-cli train sft.yaml", {"is_slow": True}


@maker
def lock_file():
    save("m.pt", training_state())
    write_dictionary("dict.txt", words(5))
    np.save("ids.npy", np.arange(9))
    write("model.yaml", "num_heads: 2\n")
    entries = (
        '[[diff]]\ncheckpoint = "m.pt"\ntarget = "model.yaml"\n[[vocab]]\npaths = ["dict.txt", "ids.npy"]\n'
    )
    write("ckptcheck.toml", entries)
    invoke("lock")
    for file in ("m.pt", "dict.txt", "ids.npy"):
        os.remove(file)
    yield "ckptcheck.lock", "check", {}


def write_samples(folder):
    folder = Path(folder).resolve()
    listed = []
    for make in MAKERS:
        (folder / make.__name__).mkdir(parents=True)
        os.chdir(folder / make.__name__)
        for number, (file, command, options) in enumerate(list(make())):
            name = f"{make.__name__}-{number}-{Path(file).name}"
            shutil.copytree(".", folder / name)
            listed.append({"name": name, "file": file, "words": command.split(), **options})
    (folder / "samples.json").write_text(json.dumps(listed))
    return [entry["name"] for entry in listed]


if __name__ == "__main__":
    write_samples(sys.argv[1])
