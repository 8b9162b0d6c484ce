package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pgdyno/pgdyno/internal/ddlfile"
	"github.com/pgdyno/pgdyno/internal/hint"
)

const ddlFileFlag = "ddl-file"

// ddlOf joins the files of --ddl-file into the argument ddl.
func ddlOf(command *cobra.Command, sweepFiles []string) (ddl string, err error) {
	paths := valuesOf(command, ddlFileFlag)
	if command.Flags().Changed("ddl") {
		return "", hint.With(errors.New("--ddl and --ddl-file are both given"), "Put the statement in a file too, or give only one of them.")
	}
	all := slices.Concat(sweepFiles, paths)
	if first := slices.Index(all, "-"); first >= 0 && slices.Contains(all[first+1:], "-") {
		return "", hint.With(errors.New("standard input is named twice"), "Give - once, and paths for the other files.")
	}
	var migration ddlfile.Migration
	for _, path := range paths {
		if err := addFile(&migration, path, command.InOrStdin()); err != nil {
			return "", err
		}
	}
	return migration.String(), nil
}

func addFile(migration *ddlfile.Migration, path string, stdin io.Reader) error {
	if path == "-" {
		return migration.Add("standard input", stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return hint.With(fmt.Errorf("cannot read the migration: %w", err), "Give the path of a file of SQL, or - for standard input.")
	}
	defer file.Close()
	if err := migration.Add(path, file); err != nil {
		return err
	}
	return migration.AddSettingsOf(path)
}
