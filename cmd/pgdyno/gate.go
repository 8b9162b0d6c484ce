package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pgdyno/pgdyno/internal/store"
)

// limitsFlag is the value of --fail-over, and nil if that is not given. Several add up.
type limitsFlag struct{ text *string }

func (f *limitsFlag) Type() string { return "string" }

func (f *limitsFlag) String() string {
	if f.text == nil {
		return ""
	}
	return *f.text
}

func (f *limitsFlag) Set(value string) error {
	if f.text != nil {
		value = *f.text + "," + value
	}
	f.text = &value
	return nil
}

// gateError says why the real run may pass a limit.
type gateError struct{ error }

// gate is the error of a sweep that does not pass --fail-over, or nil.
func (a *app) gate(ctx context.Context, name string, out output) error {
	verdicts, err := store.Gate(ctx, a.conn, name, out.detail(nil))
	const mostReasons = 5
	var reasons, others []string
	for _, verdict := range verdicts {
		if verdict.IsReason() {
			reasons = append(reasons, verdict.Message)
		} else if !verdict.Passes {
			others = append(others, verdict.Message)
		}
	}
	if len(reasons) > mostReasons {
		reasons = append(reasons[:mostReasons], fmt.Sprintf("The report has %d more.", len(reasons)-mostReasons))
	} else if len(reasons) == 0 {
		reasons = others
	}
	if len(reasons) > 0 {
		return gateError{errors.New("--fail-over: " + strings.Join(reasons, " "))}
	}
	return refusedAsUsage(err)
}

// openFor connects to the store and has it check what is asked of the sweep, so that no work is done for nothing.
func (a *app) openFor(ctx context.Context, name string, out output) error {
	if err := a.open(ctx, readyOnly); err != nil {
		return err
	}
	if err := store.CheckLimits(ctx, a.conn, out.limits.text); err != nil {
		return refusedAsUsage(err)
	}
	return refusedAsUsage(store.CheckSchedule(ctx, a.conn, name, out.scheduled()))
}
