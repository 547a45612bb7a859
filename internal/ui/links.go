package ui

import (
	"maps"
	"net/url"
	"strconv"

	"github.com/graft/graft/internal/view"
)

type link struct{ Text, URL string }

// address takes keys and values in turn, and leaves out the empty ones.
func address(path string, pairs ...string) string { return amend(path, url.Values{}, pairs...) }

// amend is address for a query that is there already.
func amend(path string, query url.Values, pairs ...string) string {
	query = maps.Clone(query)
	for i := 0; i < len(pairs); i += 2 {
		if query.Del(pairs[i]); pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return path + "?" + query.Encode()
}

// reference is a bundle's NAME, as the commands take it.
func reference(name view.ObjectName) string {
	if name.Kind == view.SetKind.Kind {
		return "mrs/" + name.Name
	}
	return "mr/" + name.Name
}

// about is the address of a page about a bundle.
func about(path string, name view.ObjectName, pairs ...string) string {
	return address(path, append([]string{"ns", name.Namespace, "name", reference(name)}, pairs...)...)
}

func targetURL(namespace, name string) string {
	return address("target", "ns", namespace, "name", name)
}

func historyURL(namespace, key, value string) string {
	return address("history", "ns", namespace, key, value)
}

// paging is the place of a page in a long list. From and To count from 1.
type paging struct {
	From, To, Total int
	Previous, Next  string
}

// paginate cuts out the page that a key of the query asks for, or the nearest that there is.
func paginate[T any](items []T, size int, path string, query url.Values, key string) ([]T, paging) {
	number, _ := strconv.Atoi(query.Get(key)) // Anything else is the first page.
	number = max(1, min(number, (len(items)+size-1)/size))
	p := paging{From: (number-1)*size + 1, To: min(number*size, len(items)), Total: len(items)}
	if number > 1 {
		p.Previous = amend(path, query, key, strconv.Itoa(number-1))
	}
	if p.To < p.Total {
		p.Next = amend(path, query, key, strconv.Itoa(number+1))
	}
	return items[p.From-1 : p.To], p
}
