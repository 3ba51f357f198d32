// Shoal runs and uses an object cluster. See "shoal help".
package main

import (
	"os"

	"github.com/shoal-storage/shoal/internal/cli"
)

func main() { os.Exit(cli.Main()) }
