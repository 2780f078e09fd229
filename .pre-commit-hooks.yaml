- id: ckptcheck
  name: ckptcheck
  description: Run the checks that ckptcheck.toml lists.
  entry: ckptcheck check
  language: python
  pass_filenames: false
  # Checkpoints and data are seldom in git, so no list of changed files could say when to run.
  always_run: true
