from bilevel_bench.cli import main

main(prog_name="bilevel-bench")
