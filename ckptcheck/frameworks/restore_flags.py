"""The flags and config keys with which training programs name what they restore, read and save.

Names are spelled without leading dashes and with `_` for `-`. A name matches a config key or an override
that ends in it, so `restore_file` also stands for `checkpoint.restore_file`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

# weights: the model starts from them. resume: optimizer state comes too. part: a model inside the model.
Role = Literal["weights", "resume", "part", "adapter", "data", "vocab", "config", "file"]


class Flag(NamedTuple):
    role: Role
    # What the program does when the path is absent. "may": that is not known, and it may be harmless.
    absent: Literal["stops", "scratch", "either", "may"] = "stops"
    # Whether a name on the Hugging Face Hub will do.
    hub: bool = False
    # Characters that join several paths.
    joined_by: str = ""
    # Whether the value is a path whatever it looks like. Otherwise it may be a name or a keyword.
    always_path: bool = False
    # Whether other programs use the same name for the place that they save to.
    or_saves: bool = False
    # For a folder, a pattern that some name in it must match.
    holds: str | None = None


@dataclass(frozen=True)
class Trainer:
    name: str
    # It is this one if the program's name matches, or if all the flags of one group are given as spelled.
    programs: str = ""
    signs: tuple[tuple[str, ...], ...] = ()
    flags: Mapping[str, Flag] = field(default_factory=dict)
    saves: tuple[str, ...] = ()
    default_save: str | None = None
    # The names that it writes in that folder; None for any.
    saved_names: str | None = None
    usual_names: tuple[str, ...] = ()
    # How it finds what no flag names outright: a key of `launch.habits.HABITS`.
    habit: str = ""
    # Whether its data is ids, and not text.
    encoded_data: bool = False
    # What decides the model: the flags and config, or the folder that it starts from.
    model_from: Literal["flags", "folder"] = "flags"
    short_flags: Mapping[str, str] = field(default_factory=dict)
    # Whether a resume is known to go wrong without optimizer state.
    needs_state: bool = False
    # Whether the script has a training loop of its own, which may set the rate or the schedule again.
    is_own_loop: bool = False
    # Ends the advice to start from the weights alone.
    weights_alone: str = ""


def _each(names: str, flag: Flag) -> dict[str, Flag]:
    return dict.fromkeys(names.split(), flag)


# Values for `Flag.holds`: no folder will do, and the weights must lie directly in it.
FILE_ONLY = "(?!)"
WEIGHTS = (
    r"(?!training_args|rng_state).+\.(safetensors|bin|pth?|gguf)|model_index\.json|global_step.*|.*fsdp.*"
)

KEYWORDS = frozenset(
    {"resume", "scratch", "auto", "last", "latest", "best", "hpc", "must", "allow", "never", "random"}
    | {"true", "false", "yes", "no", "none", "null", "nil"}
)
RESUMES_NEWEST = frozenset({"resume", "auto", "last", "latest", "must", "allow"})
STARTS_AFRESH = frozenset({"scratch", "random", "never", "nil"})
CHECKPOINT_SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".pth.tar", ".gguf", ".nemo", ".npz")
# What `init` takes for weights, and for the sign of a folder of encoded data.
CHECKPOINT_NAMES = (
    r"(?!optim|sched|rng_|scaler).*\.(pt|pth|ckpt|safetensors|gguf)|(pytorch|adapter)_model.*\.bin"
)
DATA_FOLDER_NAMES = r"dict(\..+)?\.txt"
CONFIG_FLAGS = ("config", "cfg", "config_file", "cfg_file", "cfg_path", "config_path", "conf", "c", "yaml")

# Flags of any program that name a file or folder that it writes.
OUTPUTS = (
    *("save_dir", "output_dir", "out_dir", "outdir", "save_path", "output_path", "out_path", "work_dir"),
    *("default_root_dir", "exp_dir", "run_dir", "save_folder", "export_dir", "destdir", "dest", "local_dir"),
    *("results_path", "save_to", "save_model", "output_file", "output", "out", "save", "o"),
)
# Programs that put files somewhere without being told where: any file, or data alone.
PRODUCERS = r"download|fetch|convert|export|average|merge|^(make|dvc|gdown|hf|huggingface-cli)$"
DATA_PRODUCERS = r"prepare|prepro|extract|tokeni[sz]e|binari[sz]e|build|split"
# In `python -c CODE`.
WRITING_CODE = r"save|download|write|copy"

COMMON_FLAGS = {
    **_each(
        "resume resume_from resume_path resume_ckpt resume_checkpoint resume_file", Flag("resume", "either")
    ),
    **_each("resume_from_checkpoint resume_from_ckpt continue_from train_from", Flag("resume", "either")),
    **_each(
        "restore restore_from restore_path restore_file restore_ckpt start_from", Flag("resume", "either")
    ),
    **_each(
        "init_from init_checkpoint init_ckpt init_weights init_model warm_start", Flag("weights", "either")
    ),
    **_each(
        "load load_from load_path load_checkpoint load_ckpt load_model load_weights",
        Flag("weights", "either"),
    ),
    **_each("finetune finetune_from weights weights_path initial_checkpoint", Flag("weights", "either")),
    **_each(
        "pretrained pretrained_path pretrained_weights pretrained_ckpt", Flag("weights", "either", hub=True)
    ),
    **_each(
        "pretrained_model pretrained_model_path pretrained_checkpoint", Flag("weights", "either", hub=True)
    ),
    **_each("pretrained_model_name_or_path model_name_or_path base_model", Flag("weights", hub=True)),
    **_each(
        "checkpoint ckpt checkpoint_path ckpt_path checkpoint_file", Flag("weights", "either", or_saves=True)
    ),
    **_each("model_path model_file", Flag("weights", "either", hub=True, or_saves=True)),
    **_each(
        "vocab vocab_file vocab_path dict_path src_vocab tgt_vocab srcdict tgtdict", Flag("vocab", "may")
    ),
    **_each("tokenizer tokenizer_name tokenizer_path tokenizer_name_or_path", Flag("vocab", "may", hub=True)),
    **_each(
        "data data_dir data_path train_data train_file valid_file val_file",
        Flag("data", "may", hub=True, joined_by=","),
    ),
}
# In the name of any other flag whose value looks like a checkpoint.
LOADING_WORDS = r"(^|[_.])(pretrain(ed)?|init|load|resume|restore|teacher)([_.]|$)"
SAVING_WORDS = r"save|out|dest|export|cache|name$"
# Programs that only read a checkpoint, so `--checkpoint` cannot be where they save.
READERS = r"eval|test|infer|predict|generate|sample|decode|translate|export|demo|serve"
# With one of these, `--resume` only names the weights.
EVALUATES = ("eval", "evaluate", "eval_only", "test_only")
# Saved progress that a trainer goes on from even without its optimizer.
PROGRESS_RECORDS = frozenset({"optimizer_history"})
# Flags that decide an adapter's form, and their names in its config.
ADAPTER_FLAGS = {"lora_r": "r", "lora_rank": "r", "lora_alpha": "lora_alpha"}

FAIRSEQ_LAST = "checkpoint_last.pt"
FAIRSEQ_RESETS = ("reset_optimizer", "reset_lr_scheduler", "reset_meters", "reset_dataloader")
# Two runs that differ in one of these cannot share a checkpoint.
FAIRSEQ_FUSES = "pretrained"
FAIRSEQ_MODEL_FLAGS = ("arch|a", FAIRSEQ_FUSES)
# Starting points that a checkpoint in the save folder takes the place of.
FAIRSEQ_PASSED_OVER = ("finetune_from_model", "continue_once")
# The settings that say how long a sentence may be, with their defaults, and flags that may lift it.
FAIRSEQ_LENGTHS = {
    **dict.fromkeys(("max_source_positions", "max_target_positions"), 1024),
    **dict.fromkeys(("skip_invalid_size_inputs_valid_test", "source_lang", "target_lang")),
}
FAIRSEQ_LIFTS_LIMITS = ("truncate_source", "disable_validation", "valid_subset", "user_dir")
FAIRSEQ_DATA = Flag("data", joined_by=":,", always_path=True)
FAIRSEQ_HYDRA = r"fairseq-hydra-train|(fairseq_cli\.)?hydra_train"

_FAIRSEQ_TRAIN = Trainer(
    "fairseq",
    rf"fairseq-train|fairseq_cli\.train|{FAIRSEQ_HYDRA}",
    (
        *(("--restore-file",), ("--finetune-from-model",), ("--continue-once",), ("--reset-dataloader",)),
        *(
            (arch, flag)
            for arch in ("--arch", "-a")
            for flag in ("--max-tokens", "--update-freq", "--user-dir")
        ),
    ),
    _each(
        "w2v_path load_pretrained_encoder_from load_pretrained_decoder_from pretrained_xlm_checkpoint",
        Flag("file"),
    ),
    ("save_dir",),
    "checkpoints",
    r"checkpoint(\d+|_\d+_\d+|_best|_last|\.best_.+)SUFFIX(-(shard|model_part-|rank-)\d+)*\.pt",
    ("checkpoint_best.pt", FAIRSEQ_LAST),
    "fairseq",
    encoded_data=True,
    short_flags={"a": "arch", "s": "source_lang", "t": "target_lang"},
    weights_alone=", with --finetune-from-model and a new --save-dir",
)
_FAIRSEQ_READ = Trainer(
    "fairseq",
    r"fairseq[-_](cli\.)?(generate|interactive|validate|eval[-_]lm)",
    tuple(("--path", flag) for flag in ("--gen-subset", "--model-overrides", "--user-dir", "--remove-bpe")),
    {"path": Flag("part", joined_by=":", always_path=True)},
    habit="fairseq-data",
    encoded_data=True,
)

_HUB_MODEL = Flag("weights", hub=True, always_path=True, holds=WEIGHTS)
_HUB_FLAGS = {
    **_each("model_name_or_path pretrained_model_name_or_path", _HUB_MODEL),
    **_each("tokenizer_name tokenizer_name_or_path", Flag("vocab", hub=True, always_path=True)),
    "config_name": Flag("file", hub=True, always_path=True),
    **_each("train_file validation_file test_file", Flag("data", joined_by=",")),
}
_STEP_NAMES = r"(checkpoint-\d+|[\w.-]*(final|best|last|merged)[\w.-]*)(/.*)?|[^/]+\.\w+"
STEP_FOLDER = r"checkpoint-(\d+)"
# What a training program's source holds if it does this.
FINDS_LAST_CHECKPOINT = "get_last_checkpoint"
RESIZES_EMBEDDING = "resize_token_embeddings"
LOADS_MODEL = "from_pretrained"
LOADS_WEIGHTS = "load_state_dict"
LOADS_LENIENTLY = r"strict\s*=\s*False|resize_|interpolate_pos|\.shape\s*[=!]="

_TRAINER = Trainer(
    "the Trainer",
    signs=(
        *(("model_name_or_path",), ("output_dir", "resume_from_checkpoint")),
        ("output_dir", "per_device_train_batch_size"),
    ),
    flags=_HUB_FLAGS,
    saves=("output_dir",),
    saved_names=_STEP_NAMES,
    habit="trainer",
    model_from="folder",
    needs_state=True,
    weights_alone=": name the checkpoint as the model, with a new output_dir",
)
_LLAMA_FACTORY = replace(
    _TRAINER,
    name="LLaMA-Factory",
    programs=r"llamafactory-cli|lmf|llamafactory\.\w+",
    signs=(("model_name_or_path", "finetuning_type"), ("model_name_or_path", "template")),
    flags={
        **_HUB_FLAGS,
        "adapter_name_or_path": Flag("adapter", hub=True, joined_by=",", always_path=True),
        **_each("ref_model reward_model", Flag("file", hub=True, always_path=True)),
    },
    saves=("output_dir", "export_dir"),
    habit="llama-factory",
)
# Values of its `dataset_dir` that name no folder.
LLAMA_FACTORY_REMOTE = ("ONLINE", "REMOTE:")
_AXOLOTL = replace(
    _TRAINER,
    name="axolotl",
    programs=r"axolotl(\.cli\.\w+)?",
    signs=(("base_model", "datasets"), ("base_model", "sequence_len")),
    flags={
        "base_model": _HUB_MODEL,
        "base_model_config": Flag("file", hub=True, always_path=True),
        "tokenizer_config": Flag("vocab", hub=True, always_path=True),
        "lora_model_dir": Flag("adapter", hub=True, always_path=True),
    },
    habit="axolotl",
)
_TORCHTUNE = Trainer(
    "torchtune",
    "tune",
    (("checkpointer.checkpoint_dir",),),
    {
        "tokenizer.path": Flag("vocab", always_path=True),
        "tokenizer.merges_file": Flag("file", always_path=True),
    },
    ("checkpointer.output_dir", "output_dir"),
    habit="torchtune",
    model_from="folder",
)
TORCHTUNE_STATE = "recipe_state.pt"
TORCHTUNE_FOLDERS = (r"epoch_(\d+)", r"step_(\d+)")
_LIGHTNING = Trainer(
    "Lightning",
    signs=(
        ("ckpt_path", "fit"),
        ("ckpt_path", "trainer.*"),
        ("ckpt_path", "validate"),
        ("ckpt_path", "test"),
    ),
    flags={"ckpt_path": Flag("resume")},
    saves=("dirpath", "default_root_dir", "output_dir"),
    habit="lightning",
    needs_state=True,
)
LIGHTNING_WEIGHTS_ONLY = ("validate", "test", "predict")

# A checkpoint that is a folder of files, each loaded only if it is there. The first holds the weights.
RUN_FOLDER_FILES = {
    "model.pth": "the weights would be random",
    "infos_{id}.pkl": "the weights would load, but not the epoch or the saved settings",
    "optimizer.pth": "the weights would load, but the optimizer would start afresh",
}
RUN_FOLDER_DEFAULT = "log_{id}"
_RUN_FOLDER = Trainer(
    "the script",
    signs=(
        ("id", "start_from"),
        ("id", "input_json"),
        ("input_json", "start_from"),
        ("input_json", "caption_model"),
    ),
    flags={"input_json": Flag("vocab", always_path=True), "input_label_h5": Flag("data")},
    saves=("checkpoint_path",),
    habit="run-folder",
    is_own_loop=True,
    encoded_data=True,
)

TRAINERS = (
    _FAIRSEQ_READ,
    _FAIRSEQ_TRAIN,
    _LLAMA_FACTORY,
    _AXOLOTL,
    _TORCHTUNE,
    _TRAINER,
    _LIGHTNING,
    _RUN_FOLDER,
)
RESTORE_NAMES = {
    *(name for name, flag in COMMON_FLAGS.items() if flag.role in ("weights", "resume")),
    *FAIRSEQ_PASSED_OVER,
}
ANY_PROGRAM = Trainer("the script", saves=OUTPUTS, is_own_loop=True)

# Where the Hub's cache is: the first of these that is set, and the folder below it.
HUB_CACHES = (
    *(("HF_HUB_CACHE", ""), ("HUGGINGFACE_HUB_CACHE", ""), ("TRANSFORMERS_CACHE", ""), ("HF_HOME", "hub")),
    *(("XDG_CACHE_HOME", "huggingface/hub"), ("HOME", ".cache/huggingface/hub")),
)
HUB_OFFLINE = ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")
# The models from before the Hub had owners. Any other name there has a slash.
HUB_NAMES_WITHOUT_OWNER = (
    r"(distil)?gpt2(-medium|-large|-xl)?|openai-gpt|ctrl|transfo-xl-wt103|t5-(small|base|large|3b|11b)"
    r"|(al|camem|distil)?bert-(base|x*large)(-.+)?|(distil|xlm-)?roberta-(base|large)(-.+)?"
    r"|xlnet-(base|large)-cased|xlm-[cm]lm-.+"
)
# First parts of `a/b` that name a folder far more often than an organisation.
FOLDER_WORDS = (
    r"(checkpoint|ckpt|output|out|run|save|saved_model|model|weight|result|experiment|exp|log|data)s?"
)

# Flags that a sweep varies, and that change nothing about what a checkpoint must hold.
INERT_FLAGS = (
    r"lr|learning_rate|seed|.*dropout|weight_decay|label_smoothing|warmup_.*|.*log.*dir|save_dir|wandb_.*"
)
