from cambium.cli.app import main

main()
