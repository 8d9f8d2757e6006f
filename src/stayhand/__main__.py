from stayhand.cli import main

main()
