from outlier_checks.cli import main

main()
