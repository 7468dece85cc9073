package contain

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/neap/neap/internal/verify"
)

func rejected(fault error) bool {
	_, is := errors.AsType[verify.Rejection](fault)
	return is
}

// panicked is the error of a panic.
type panicked struct {
	cause any
	stack []byte
}

func (p *panicked) Error() string { return fmt.Sprintf("the planner failed: %v\n%s", p.cause, p.stack) }

// Recover is deferred by a function that runs some part of the planner, and turns a panic there into its error.
func Recover(err *error) {
	if cause := recover(); cause != nil {
		*err = &panicked{cause, debug.Stack()}
	}
}

// headline returns the first line of a fault, which for a panic leaves out the stack.
func headline(fault error) string {
	line, _, _ := strings.Cut(fault.Error(), "\n")
	return fmt.Sprintf("%.300s", line)
}
