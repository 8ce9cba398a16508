"""Writing logs. `log_reader`, beside this package, reads them."""
