package text

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Unknown stands for a NULL.
const Unknown = "-"

// Maybe formats a value that may be unknown.
func Maybe[T any](value *T, format func(T) string) string {
	if value == nil {
		return Unknown
	}
	return format(*value)
}

// Count groups thousands.
func Count(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// fixed rounds halves up, as the store does in the sentences that stand beside these figures.
func fixed(value float64, decimals int) string {
	return strconv.FormatFloat(value*(1+1e-14), 'f', decimals, 64)
}

// Bytes uses PostgreSQL's units, which go by 1024.
func Bytes(n int64) string {
	value, units := float64(n), []string{"B", "kB", "MB", "GB", "TB"}
	for value >= 1024 && len(units) > 1 {
		value, units = value/1024, units[1:]
	}
	if value >= 100 {
		return fixed(value, 0) + units[0]
	}
	return strings.TrimSuffix(fixed(value, 1), ".0") + units[0]
}

// Seconds keeps about three digits, which is more than the noise leaves.
func Seconds(seconds float64) string {
	decimals := 0
	for limit := 100.0; seconds < limit && decimals < 3; limit /= 10 {
		decimals++
	}
	return fixed(seconds, decimals)
}

// Unit is the one in which a time reads best, with its size in seconds.
func Unit(seconds float64) (name string, size float64) {
	switch {
	case seconds < 600:
		return "s", 1
	case seconds < 7200:
		return "min", 60
	}
	return "h", 3600
}

// Span is a time with its unit.
func Span(seconds float64) string {
	name, size := Unit(seconds)
	return Seconds(seconds/size) + " " + name
}

// Milliseconds is a query's time with its unit.
func Milliseconds(ms float64) string {
	if ms >= 1000 {
		return Span(ms / 1000)
	}
	return Seconds(ms) + " ms"
}

// Recall is rounded down, so that one below its aim never seems to reach it.
func Recall(recall float64) string { return fixed(recall, 9)[:len("0.950")] }

// Estimate is a time with its range, to the two digits that it is good for: "9 min (5 to 25)".
func Estimate(seconds, low, high float64) string {
	name, size := "s", 1.0
	if seconds >= 5400 {
		name, size = "h", 3600
	} else if seconds >= 100 {
		name, size = "min", 60
	}
	twoDigits := func(seconds float64) string {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(seconds/size, 'g', 2, 64), 64) // it reads what it wrote
		return strconv.FormatFloat(rounded, 'f', -1, 64)
	}
	return fmt.Sprintf("%s %s (%s to %s)", twoDigits(seconds), name, twoDigits(low), twoDigits(high))
}

// Duration is to the second.
func Duration(d time.Duration) string { return d.Round(time.Second).String() }
