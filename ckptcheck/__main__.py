from ckptcheck.cli import main

main(prog_name="ckptcheck")
