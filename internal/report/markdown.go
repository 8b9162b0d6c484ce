package report

import (
	"regexp"
	"strings"

	"github.com/pgdyno/pgdyno/internal/text"
)

// Markdown is the document without its pictures. Tables are aligned, so it also reads as plain text.
func (d Document) Markdown() string {
	parts := []string{"# " + escape(d.Title)}
	if d.Subtitle != "" {
		parts = append(parts, escape(d.Subtitle))
	}
	for _, s := range d.Sections {
		if s.Drawn {
			continue
		}
		if s.Folded {
			parts = append(parts, "<details>\n<summary>"+s.Heading+"</summary>")
		} else {
			parts = append(parts, "## "+escape(s.Heading))
		}
		for _, b := range s.Blocks {
			if part := b.markdown(); part != "" {
				parts = append(parts, part)
			}
		}
		if s.Legend != "" {
			parts = append(parts, escape(s.Legend))
		}
		if s.Folded {
			parts = append(parts, "</details>")
		}
	}
	return strings.Join(parts, "\n\n") + "\n"
}

func (b block) markdown() string {
	switch {
	case b.Heading != "":
		return "### " + escape(b.Heading)
	case b.Code != nil:
		return fenced(b.Code.Language, b.Code.Text())
	case b.Table != nil:
		return b.Table.markdown()
	case b.Facts != nil:
		var items []string
		for _, f := range b.Facts {
			items = append(items, "- **"+f.Label+":** "+escapeInline(f.Words))
		}
		return strings.Join(items, "\n")
	case b.Notes != nil:
		var items []string
		for _, n := range b.Notes {
			items = append(items, "- "+escape(n.Message+" "+n.Hint))
			if n.Query != "" {
				items = append(items, "\n"+fenced("sql", n.Query)+"\n")
			}
		}
		return strings.TrimSuffix(strings.Join(items, "\n"), "\n")
	}
	return escape(b.Paragraph + b.Aside)
}

func fenced(language, source string) string {
	fence := "```"
	for strings.Contains(source, fence) {
		fence += "`"
	}
	return fence + language + "\n" + strings.TrimRight(text.CleanLines(source), "\n") + "\n" + fence
}

func (t table) markdown() string {
	align := "l" + t.Align
	lines := [][]string{append([]string{t.Corner}, t.Columns...)}
	for _, r := range t.Rows {
		label := r.Label
		if r.Marks() != "" {
			label += " (" + r.Marks() + ")"
		}
		lines = append(lines, append(append([]string{label}, r.Cells...), make([]string, len(t.Columns)-len(r.Cells))...))
	}
	widths := make([]int, len(align))
	for _, line := range lines {
		for i, cell := range line {
			line[i] = escapeInline(cell)
			widths[i] = max(3, widths[i], text.Width(line[i]))
		}
	}

	var out []string
	for _, line := range lines {
		for i, cell := range line {
			line[i] = text.Pad(cell, widths[i], align[i] == 'l')
		}
		out = append(out, "| "+strings.Join(line, " | ")+" |")
	}
	rule := "|"
	for i, width := range widths {
		end := ":"
		if align[i] == 'l' {
			end = "-"
		}
		rule += " " + strings.Repeat("-", width-1) + end + " |"
	}
	return strings.Join(append([]string{out[0], rule}, out[1:]...), "\n")
}

var (
	inlineMarkup = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `\`, `\\`, "`", "\\`", "*", `\*`, "[", `\[`, "]", `\]`,
		"|", `\|`, "~", `\~`, "#", `\#`, "$", `\$`, "://", `\://`, "www.", `www\.`)
	// An underscore within a word is no markup.
	outerUnderscores = regexp.MustCompile(`(^|[^\pL\pN_])_+|_+($|[^\pL\pN_])`)
	listMarker       = regexp.MustCompile(`^(\d*)([-+=.)])`)
)

func escapeInline(words string) string {
	words = inlineMarkup.Replace(strings.TrimSpace(text.Clean(words)))
	// Matches do not overlap, so underscores are marked first, wherever a word ends beside them.
	for outerUnderscores.MatchString(words) {
		words = outerUnderscores.ReplaceAllStringFunc(words, func(match string) string { return strings.ReplaceAll(match, "_", "\x00") })
	}
	return strings.ReplaceAll(words, "\x00", `\_`)
}

// escape keeps words as they are at the start of a line too.
func escape(words string) string { return listMarker.ReplaceAllString(escapeInline(words), `$1\$2`) }
