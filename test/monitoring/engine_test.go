// Package monitoring tests the chart's alerts and dashboard with Prometheus' own parser and query engine.
//
// It is a module of its own, so that graft does not depend on Prometheus. It does what `promtool test rules` does,
// but builds in seconds where promtool takes minutes; the price is that `for` is worked out here.
// The end-to-end spec of the chart's values renders the rules and runs it.
package monitoring

import (
	"slices"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/storage"
)

// scrapes holds each series' samples, one a minute from minute 0, in promtool's notation:
// "0x5 1+2x3 stale" is six zeros, then 1 3 5 7, and then the series ends.
// A series is of the release under test unless it has a job or namespace of its own.
type scrapes map[string]string

var release = map[string]string{"job": "one-graft", "namespace": "ops"}

func minute(n int) time.Time { return time.Unix(int64(n)*60, 0) }

func (s scrapes) load(t *testing.T) storage.Queryable {
	t.Helper()
	var all []promql.Series
	for selector, samples := range s {
		metric, values, err := parser.ParseSeriesDesc(selector + " " + samples)
		if err != nil {
			t.Fatalf("%s: %v", selector, err)
		}
		builder := labels.NewBuilder(labels.FromMap(release))
		metric.Range(func(l labels.Label) { builder.Set(l.Name, l.Value) })
		series := promql.Series{Metric: builder.Labels()}
		for i, sample := range values {
			if !sample.Omitted {
				series.Floats = append(series.Floats, promql.FPoint{T: minute(i).UnixMilli(), F: sample.Value})
			}
		}
		all = append(all, series)
	}
	return &storage.MockQueryable{MockQuerier: &storage.MockQuerier{
		SelectMockFunction: func(_ bool, _ *storage.SelectHints, matchers ...*labels.Matcher) storage.SeriesSet {
			return &seriesSet{SeriesSet: storage.EmptySeriesSet(), rest: slices.DeleteFunc(slices.Clone(all), func(series promql.Series) bool {
				return slices.ContainsFunc(matchers, func(m *labels.Matcher) bool { return !m.Matches(series.Metric.Get(m.Name)) })
			})}
		},
	}}
}

type seriesSet struct {
	storage.SeriesSet
	current promql.Series
	rest    []promql.Series
}

func (s *seriesSet) At() storage.Series { return promql.NewStorageSeries(s.current) }

func (s *seriesSet) Next() bool {
	if len(s.rest) == 0 {
		return false
	}
	s.current, s.rest = s.rest[0], s.rest[1:]
	return true
}

var engine = promql.NewEngine(promql.EngineOpts{MaxSamples: 1e6, Timeout: time.Minute})

func evaluate(t *testing.T, data storage.Queryable, expression string, at time.Time) promql.Vector {
	t.Helper()
	query, err := engine.NewInstantQuery(t.Context(), data, nil, expression, at)
	if err != nil {
		t.Fatalf("%s: %v", expression, err)
	}
	t.Cleanup(query.Close)
	vector, err := query.Exec(t.Context()).Vector()
	if err != nil {
		t.Fatalf("%s: %v", expression, err)
	}
	return vector
}
