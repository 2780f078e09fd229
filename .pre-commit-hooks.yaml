- id: ckptcheck
  name: ckptcheck
  description: Run the checks that ckptcheck.toml lists.
  entry: ckptcheck check
  language: python
  # Without a stage it would run again for every other hook type that is installed.
  stages: [pre-commit]
  minimum_pre_commit_version: "3.2.0"
  pass_filenames: false
  # Checkpoints and data are seldom in git, so no list of changed files could say when to run.
  always_run: true
