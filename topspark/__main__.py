from topspark.cli import main

main()
