package environ

import (
	"slices"
	"testing"
)

func TestMerge(t *testing.T) {
	got := Merge([]string{"B=1", "A=1", "=x"}, nil, []string{"A", "B=2=3", "C="})
	if want := []string{"B=2=3", "A=1", "C="}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
