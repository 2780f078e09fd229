"""Run fairseq-train once for each line of stdin, and print the updates that it made. For Python 3.8."""

import json
import logging
import os
import sys
import traceback
import warnings

import torch
from fairseq.trainer import Trainer
from fairseq_cli.train import cli_main

# The CPU has no float16 kernels, so under --fp16 the weights stay wide. The optimizer's wrapper is real.
torch.nn.Module.half = lambda module: module
torch.cuda.current_device = lambda: None
torch.set_num_threads(1)
warnings.simplefilter("ignore")
logging.disable(logging.WARNING)

train_step = Trainer.train_step


def train(folder, words):
    steps = []

    def counted(trainer, *arguments, **keywords):
        result = train_step(trainer, *arguments, **keywords)
        steps.append(trainer.get_num_updates())
        return result

    os.chdir(folder)
    Trainer.train_step, sys.argv = counted, words
    try:
        cli_main()
    except (Exception, SystemExit) as error:
        return steps, traceback.format_exception_only(type(error), error)[0].strip()
    return steps, None


for line in sys.stdin:
    # fairseq keeps its meters in globals, so each run has a process of its own.
    if os.fork() == 0:
        answers = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
        print(json.dumps(train(*json.loads(line))), file=answers, flush=True)
        os._exit(0)
    if os.wait()[1]:
        sys.exit("a run was killed")
