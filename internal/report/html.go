package report

import (
	"embed"
	"html/template"
	"strings"

	"github.com/pgdyno/pgdyno/internal/text"
)

//go:embed page.html page.css
var pageFiles embed.FS

var page = template.Must(template.ParseFS(pageFiles, "page.html", "page.css"))

// HTML is the document as one file, with no script and no use of the network.
func (d Document) HTML() (string, error) {
	var out strings.Builder
	err := page.Execute(&out, d)
	return text.CleanLines(out.String()), err
}
