package gcp

import (
	"context"

	"github.com/googleapis/gax-go/v2/callctx"
)

// onlyFields asks Compute for some fields of a reply.
func onlyFields(ctx context.Context, fields string) context.Context {
	return callctx.SetHeaders(ctx, callctx.XGoogFieldMaskHeader, fields)
}

// masked is onlyFields for a list. It makes a page of machines many times smaller.
func masked(ctx context.Context, fields string) context.Context {
	return onlyFields(ctx, "nextPageToken,"+fields)
}

func maskedAggregate(ctx context.Context, collection, fields string) context.Context {
	return masked(ctx, "unreachables,items/*/"+collection+"("+fields+")")
}

// pages visits everything in a Compute list. It fetches page by page, because
// the client's iterator skips a page that has no items and with it the
// unreachable places that the page names.
func pages[E any](s *survey, fetch func(int, string) ([]E, string, error), response *any, visit func(E)) error {
	for token := ""; ; {
		items, next, err := fetch(500, token)
		if err != nil {
			return err
		}
		for _, item := range items {
			visit(item)
		}
		if page, ok := (*response).(interface{ GetUnreachables() []string }); ok {
			s.unreachable(page.GetUnreachables())
		}
		if token = next; token == "" {
			return nil
		}
	}
}
