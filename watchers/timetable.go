package watchers

import "container/heap"

// timetable holds the targets that are due at a time of their own, and not at the next sweep.
type timetable[K comparable, T, V any] struct {
	moments  map[instant]*moment[K, T, V]
	earliest momentHeap[K, T, V]
}

// moment is the targets that are due at one time. It is never empty.
type moment[K comparable, T, V any] struct {
	at      instant
	targets unordered[K, T, V]
	index   int // its place in timetable.earliest
}

func (s *timetable[K, T, V]) put(t *target[K, T, V], at instant) {
	if t.moment != nil && t.moment.at == at {
		return
	}
	s.remove(t)
	m := s.moments[at]
	if m == nil {
		if s.moments == nil {
			s.moments = map[instant]*moment[K, T, V]{}
		}
		m = &moment[K, T, V]{at: at}
		s.moments[at] = m
		heap.Push(&s.earliest, m)
	}
	t.moment = m
	m.targets.add(t)
}

func (s *timetable[K, T, V]) remove(t *target[K, T, V]) {
	m := t.moment
	if m == nil {
		return
	}
	t.moment = nil
	if m.targets.remove(t); len(m.targets) == 0 {
		delete(s.moments, m.at)
		heap.Remove(&s.earliest, m.index)
	}
}

// first returns a target that no other is due before, and when it is due. It returns endOfTime if there is none.
func (s *timetable[K, T, V]) first() (*target[K, T, V], instant) {
	if len(s.earliest) == 0 {
		return nil, endOfTime
	}
	m := s.earliest[0]
	return m.targets[len(m.targets)-1], m.at
}

// momentHeap implements heap.Interface.
type momentHeap[K comparable, T, V any] []*moment[K, T, V]

func (h *momentHeap[K, T, V]) Len() int { return len(*h) }

func (h *momentHeap[K, T, V]) Less(i, j int) bool { return (*h)[i].at < (*h)[j].at }

func (h *momentHeap[K, T, V]) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (h *momentHeap[K, T, V]) Push(x any) {
	m := x.(*moment[K, T, V])
	m.index, *h = len(*h), append(*h, m)
}

func (h *momentHeap[K, T, V]) Pop() any {
	last := len(*h) - 1
	m := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return m
}
