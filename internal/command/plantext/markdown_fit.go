package plantext

import (
	"slices"
	"strings"
)

// section is items within a fence. One that shows no item is left out.
type section struct {
	opening, closing string
	items            []*item
}

// item is a line and its diff. A diff shows whole or not at all, since half of one misleads.
type item struct {
	head, diff           string
	showsHead, showsDiff bool
}

const diffLeftOut = "      (diff left out)\n"

// standIn is what takes the place of a diff that does not show.
func (i *item) standIn() string {
	if len(i.diff) <= len(diffLeftOut) {
		return i.diff
	}
	return diffLeftOut
}

// fit chooses what shows in room bytes: the lines in their order, and then as many diffs as can be. It counts the rest.
func fit(sections []*section, room int) (lines, diffs int) {
	var shown []*item
	for _, s := range sections {
		frame := len(s.opening) + len(s.closing)
		for _, i := range s.items {
			// After the first that is left out, a line could come under another's heading.
			if size := frame + len(i.head) + len(i.standIn()); size <= room && lines == 0 {
				i.showsHead, shown, room, frame = true, append(shown, i), room-size, 0
			} else {
				lines++
			}
		}
	}
	slices.SortStableFunc(shown, func(a, b *item) int { return len(a.diff) - len(b.diff) })
	for _, i := range shown {
		if more := len(i.diff) - len(i.standIn()); more <= room {
			i.showsDiff, room = true, room-more
		} else {
			diffs++
		}
	}
	return lines, diffs
}

func (s *section) String() string {
	var text strings.Builder
	for _, i := range s.items {
		if i.showsDiff {
			text.WriteString(i.head + i.diff)
		} else if i.showsHead {
			text.WriteString(i.head + i.standIn())
		}
	}
	if text.Len() == 0 {
		return ""
	}
	return s.opening + text.String() + s.closing
}
