package watchers

// indexedHeap implements heap.Interface for elements that know their place, so that any of them can be removed.
type indexedHeap[E interface {
	before(E) bool
	setIndex(int)
}] []E

func (h *indexedHeap[E]) Len() int { return len(*h) }

func (h *indexedHeap[E]) Less(i, j int) bool { return (*h)[i].before((*h)[j]) }

func (h *indexedHeap[E]) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].setIndex(i)
	s[j].setIndex(j)
}

func (h *indexedHeap[E]) Push(x any) {
	e := x.(E)
	e.setIndex(len(*h))
	*h = append(*h, e)
}

func (h *indexedHeap[E]) Pop() any {
	var none E
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last], *h = none, (*h)[:last]
	return e
}
