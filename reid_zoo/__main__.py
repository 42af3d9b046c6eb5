from reid_zoo.cli.main import main

main()
