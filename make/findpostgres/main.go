// Findpostgres prints where Redrive finds the PostgreSQL server, or fails, so that the Makefile
// needs no search of its own.
package main

import (
	"context"
	"fmt"
	"os"

	"redrive/internal/postgres"
)

func main() {
	dir, err := postgres.FindPrograms(context.Background(), 0)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(dir)
}
