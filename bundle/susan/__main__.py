from susan.cli import main

main()
