// Package quote puts text into SQL, for sessions with standard_conforming_strings on.
package quote

import (
	"strings"

	"github.com/jackc/pgx/v5"
)

// Identifier makes name one identifier.
func Identifier(name string) string { return pgx.Identifier{name}.Sanitize() }

// Literal makes text one string constant.
func Literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// Do makes a statement of a PL/pgSQL block.
func Do(block string) string { return "DO " + Literal(block) }
