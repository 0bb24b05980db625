from stageflow.cli import main

main()
