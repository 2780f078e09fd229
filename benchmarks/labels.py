"""`vocab` on 100,000 YOLO label files, beside a tenth of them."""

from benchmarks.measure import CKPTCHECK, Job, report, side_by_side


def data_set(home, files):
    (labels := home / "labels" / "train").mkdir(parents=True)
    (home / "data.yaml").write_text("train: images/train\nnc: 80\n")
    for number in range(files):
        (labels / f"{number:012}.txt").write_text(f"{number % 80} 0.479492 0.688771 0.955609 0.5955\n" * 7)
    return Job([*CKPTCHECK, "vocab", home])


def run(folder):
    jobs = [data_set(folder / str(files), files) for files in (100_000, 10_000)]
    report("`vocab`, 100,000 YOLO label files; beside 10,000", *side_by_side(*jobs, rounds=3), "10")
