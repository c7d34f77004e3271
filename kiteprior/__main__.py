from kiteprior.cli.app import main

main()
