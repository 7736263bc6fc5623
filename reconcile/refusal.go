package reconcile

import (
	"errors"
	"fmt"
)

// ErrRefused marks a request that muster will not carry out as things stand.
// Nothing has been changed.
var ErrRefused = errors.New("refused")

type refusal struct{ error }

func (refusal) Is(target error) bool { return target == ErrRefused }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }
