package reaper

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// slotAvailable reports whether the object has a slot or could take one.
func (x *index) slotAvailable(key types.NamespacedName) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.slotAvailableLocked(key)
}

func (x *index) slotAvailableLocked(key types.NamespacedName) bool {
	_, has := x.slots[key]
	return has || len(x.slots) < int(x.plan.policy.Spec.MaxConcurrent)
}

// takeSlot gives a slot, if one is available, to an object that we are about to delete. It refuses an object
// that the watch no longer shows, since no later event would free its slot.
func (x *index) takeSlot(key types.NamespacedName, uid types.UID) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if known := x.objects[key]; known == nil || known.uid != uid || !x.slotAvailableLocked(key) {
		return false
	}
	x.slots[key] = uid
	return true
}

// returnSlot is for an object that we did not delete after all. If the watch shows it being deleted anyway, as
// after a request that timed out but succeeded, it keeps the slot.
func (x *index) returnSlot(key types.NamespacedName) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.objects[key] != nil {
		x.freeSlot(key)
	}
}

// observeSlot is called, under the lock, for every object that the watch shows. One that is marked and being deleted
// gets a slot even above the limit, which is how a restarted operator counts the deletions that it began before.
func (x *index) observeSlot(key types.NamespacedName, uid types.UID, deleting bool) {
	switch {
	case x.slots[key] == uid:
	case deleting:
		x.slots[key] = uid
		x.changed()
	default:
		x.freeSlot(key) // Any holder was replaced by an object of the same name while the watch was down.
	}
}

// freeSlot is called under the lock.
func (x *index) freeSlot(key types.NamespacedName) {
	if _, has := x.slots[key]; has {
		delete(x.slots, key)
		x.changed()
	}
}

// inFlight returns the number of slots taken, and the holder whose name sorts first.
func (x *index) inFlight() (count int, first string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for key := range x.slots {
		if name := cache.ObjectName(key).String(); first == "" || name < first {
			first = name
		}
	}
	return len(x.slots), first
}
