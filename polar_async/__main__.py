from polar_async.cli.main import main

main()
