from eegboard.cli import main

main()
