from cellwright.cli import main

main(prog_name="cellwright")
