"""Save a tiny run, change one flag, really resume it, and set what happened beside `launch`'s verdict."""

import contextlib
import io
import json
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path
from typing import ClassVar, NamedTuple
from unittest import mock

from tests import chats
from tests.models import copy_fixtures
from tests.support import Answer, ask

SAVED_STEP = 2


class Trial(NamedTuple):
    # The steps that the resumed run took, and the exception that ended it.
    steps: list
    error: str | None
    answer: Answer
    # Whether the flags ask for a fresh start, and whether they silently change what the weights compute.
    resets: bool
    harms: bool
    last_step: int

    @property
    def goes_on(self):
        """Both trainers take one step even where the last is already reached, which is no going on."""
        first = 1 if self.resets else SAVED_STEP + 1
        return not self.error and self.steps[:1] == [first] and first <= self.last_step

    @property
    def disagreement(self):
        errors = self.answer.of("error")
        if not self.goes_on:
            return None if errors else "missed"
        if self.harms:
            return None if self.answer.alarms else "missed"
        if errors:
            return "false error"
        for note in self.answer.of("note"):
            told = [note["data"].get(name) for name in ("step", "steps_left")]
            real = [self.steps[0] - 1, len(self.steps)]
            if any(ours not in (None, theirs) for ours, theirs in zip(told, real, strict=True)):
                return "wrong steps"
        return None


class Runs:
    """Of one trainer, in the current folder."""

    # The flags of each first run, and the changes that the sweep tries on it.
    FIRST: dict
    CHANGES: dict
    # The flag for the last step.
    LIMIT: str
    # Changes that load, and make the weights compute something else.
    HARMFUL = ()

    def __init__(self):
        self._saved = set()

    def trial(self, first, change):
        """A change is a flag with its values, or `no FLAG`, which leaves out one of the first run's."""
        if first not in self._saved:
            steps, error = self.train(self.first_command(first))
            assert (SAVED_STEP in steps, error) == (True, None), error
            self._saved.add(first)
        words = self.resume_command(first)
        if change.startswith("no "):
            place = words.index(change[3:])
            ends = (later for later in range(place + 1, len(words)) if words[later].startswith("--"))
            del words[place : next(ends, len(words))]
        else:
            words += change.split()
        shutil.rmtree("new", ignore_errors=True)
        answer = ask("launch", "--", *words)
        last_step = int(dict(pairwise(words))[self.LIMIT])
        resets, harms = "--reset-optimizer" in change, change in self.HARMFUL
        return Trial(*self.train(words), answer, resets, harms, last_step)

    def close(self):
        pass


LORA = "--use_peft --lora_r 4 --lora_target_modules q_proj v_proj"
_TRL_ANY = [
    "",
    *(
        f"--optim {name}"
        for name in ("adamw_torch", "adamw_torch_fused", "adafactor", "sgd", "adagrad", "rmsprop")
    ),
    *(f"--max_steps {steps}" for steps in (1, 2, 3, 6)),
    *(f"--lr_scheduler_type {name}" for name in ("cosine", "constant", "polynomial")),
    "--lr_scheduler_type reduce_lr_on_plateau --eval_strategy epoch --dataset_test_split train",
    "--learning_rate 0.01",
    "--warmup_steps 3",
    "--weight_decay 0.1",
    "--per_device_train_batch_size 1",
    "--gradient_accumulation_steps 2",
    "--gradient_checkpointing true",
    "--max_length 64",
    "--seed 1",
    "--ignore_data_skip",
    "--dtype bfloat16",
    "--resume_from_checkpoint absent",
    "--resume_from_checkpoint true",
    "--model_name_or_path wider",
    "--model_name_or_path deeper",
]


class TrlRuns(Runs):
    """Through its own command, `trl sft`."""

    FIRST: ClassVar = {"full": "", "lora": LORA, "adafactor": "--optim adafactor"}
    CHANGES: ClassVar = {
        "full": [
            *_TRL_ANY,
            LORA,
            "--use_peft",
            "--resume_from_checkpoint full/checkpoint-2/model.safetensors",
        ],
        "lora": [
            *_TRL_ANY,
            "no --use_peft",
            "no --lora_r",
            "no --lora_target_modules",
            "--lora_r 8",
            "--lora_alpha 8",
            "--lora_dropout 0.2",
            "--use_rslora",
            "--use_dora",
            "--lora_modules_to_save lm_head",
            "--lora_target_modules q_proj",
            "--lora_target_modules v_proj q_proj",
            "--lora_target_modules q_proj v_proj k_proj",
            "--lora_target_modules all-linear",
            "--lora_target_modules absent_proj",
        ],
        "adafactor": ["", "no --optim", "--optim sgd", "--learning_rate 0.01"],
    }
    LIMIT = "--max_steps"
    HARMFUL = ("--lora_alpha 8", "--use_rslora")

    def __init__(self):
        import transformers

        super().__init__()
        for folder, width, layers in (("base", 8, 1), ("wider", 16, 1), ("deeper", 8, 2)):
            chats.write_model(folder=folder)
            sizes = {"hidden_size": width, "intermediate_size": 8, "num_hidden_layers": layers}
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
            config = transformers.LlamaConfig(
                vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, num_attention_heads=2, **sizes
            )
            transformers.LlamaForCausalLM(config).save_pretrained(folder)
        Path("rows").mkdir()
        chats.write_rows([{"text": "a few words"}] * 32, "rows/train.jsonl")

    def first_command(self, first):
        return f"{self._start(first)} --output_dir {first}".split()

    def resume_command(self, first):
        return f"{self._start(first)} --output_dir new --resume_from_checkpoint {first}/checkpoint-2".split()

    def _start(self, first):
        return (
            "trl sft --model_name_or_path base --dataset_name rows --per_device_train_batch_size 2 --use_cpu "
            f"--bf16 false --max_steps 4 --save_steps 2 --report_to none {self.FIRST[first]}"
        )

    def train(self, words):
        import datasets
        import huggingface_hub
        import transformers
        from trl.scripts import sft

        steps, step_ended = [], transformers.DefaultFlowCallback.on_step_end

        def counted(callback, arguments, state, *more, **keywords):
            steps.append(state.global_step)
            return step_ended(callback, arguments, state, *more, **keywords)

        with (
            mock.patch.object(transformers.DefaultFlowCallback, "on_step_end", counted),
            mock.patch.object(datasets.config, "HF_DATASETS_CACHE", Path("cache").absolute()),
            mock.patch.object(datasets.config, "HF_HUB_OFFLINE", True),
            mock.patch.object(huggingface_hub.constants, "HF_HUB_OFFLINE", True),
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            try:
                sft.main(*sft.make_parser().parse_args_and_config(words[2:]))
            except Exception as error:
                return steps, f"{type(error).__name__}: {error}"
        return steps, None


_SIZES = "--{0}-layers 1 --{0}-embed-dim 8 --{0}-ffn-embed-dim 8 --{0}-attention-heads 2"
_SCHEDULES = [
    "--lr-scheduler fixed",
    "--lr-scheduler inverse_sqrt",
    "--lr-scheduler cosine",
    "--lr-scheduler polynomial_decay --total-num-update 9",
    "--lr-scheduler triangular --max-lr 1",
    "--lr-scheduler tri_stage --decay-steps 9",
    "--lr-scheduler reduce_lr_on_plateau",
    "--lr-scheduler inverse_sqrt --reset-lr-scheduler",
]
_OPTIMIZERS = [f"--optimizer {name}" for name in ("adam", "nag", "sgd", "adagrad", "adamax", "adafactor")]
_WRAPPERS = ["--fp16", "--memory-efficient-fp16", "--fp16 --reset-optimizer"]


class FairseqRuns(Runs):
    FIRST: ClassVar = {
        "adam": "--optimizer adam",
        "nag": "--optimizer nag",
        "fp16": "--optimizer adam --fp16",
        "warm": "--optimizer adam --lr-scheduler inverse_sqrt",
        "plateau": "--optimizer adam --lr-scheduler reduce_lr_on_plateau",
        "smoothed": "--optimizer adam --criterion label_smoothed_cross_entropy",
        "weights": "--optimizer adam --no-save-optimizer-state",
        "averaged": "--optimizer adam --store-ema",
    }
    CHANGES: ClassVar = {
        "adam": [
            *("", *_OPTIMIZERS, *_SCHEDULES, *_WRAPPERS),
            *(f"--max-update {updates}" for updates in (1, 2, 3)),
            *(f"--reset-{what}" for what in ("optimizer", "dataloader", "meters", "lr-scheduler")),
            "--optimizer nag --reset-optimizer",
            "--criterion label_smoothed_cross_entropy",
            "--max-epoch 1",
            "--lr 0.1",
            "--batch-size 1",
            "--update-freq 2",
            "--dropout 0.3",
            "--weight-decay 0.1",
            "--clip-norm 1",
            "--seed 2",
            "--store-ema",
            "--encoder-layers 2",
            "--decoder-ffn-embed-dim 16",
            "--encoder-normalize-before",
            "--encoder-learned-pos",
            "--encoder-attention-heads 4",
            "--activation-fn gelu",
            "--share-decoder-input-output-embed",
            "--restore-file absent.pt",
            "--finetune-from-model old.pt",
            "--source-lang fr",
            "--train-subset absent",
        ],
        "nag": ["", *_OPTIMIZERS],
        "fp16": ["", "no --fp16", *_OPTIMIZERS, *_WRAPPERS[1:]],
        "warm": ["", "no --lr-scheduler", *_SCHEDULES],
        "plateau": ["", "no --lr-scheduler", *_SCHEDULES],
        "smoothed": ["", "no --criterion", "--label-smoothing 0.1"],
        "weights": ["", "--reset-optimizer"],
        "averaged": ["", "no --store-ema"],
    }
    LIMIT = "--max-update"
    HARMFUL = ("--encoder-attention-heads 4", "--activation-fn gelu")

    def __init__(self, python):
        super().__init__()
        copy_fixtures()
        runner = [python, Path(__file__).with_name("run_fairseq.py")]
        self._runner = subprocess.Popen(runner, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def first_command(self, first):
        return f"{self._start(first)} --save-dir {first} --max-update {SAVED_STEP}".split()

    def resume_command(self, first):
        restore = f"--restore-file {first}/checkpoint_last.pt"
        return f"{self._start(first)} --save-dir new --max-update 4 {restore}".split()

    def _start(self, first):
        model = f"--arch transformer {_SIZES.format('encoder')} {_SIZES.format('decoder')}"
        return (
            f"fairseq-train old-bin --source-lang de --target-lang en {model} --batch-size 2 --lr 0.01 "
            f"--num-workers 0 --log-format none {self.FIRST[first]}"
        )

    def train(self, words):
        print(json.dumps([str(Path.cwd()), words]), file=self._runner.stdin, flush=True)
        return json.loads(self._runner.stdout.readline())

    def close(self):
        self._runner.communicate()
