package hosting

// Hidden is embedded in a public type, under an unexported name. It holds what
// the grid's own packages need of that type, and keeps it out of the type's API.
type Hidden[T any] struct{ value T }

func (h *Hidden[T]) reveal() *T { return &h.value }

// Of returns what a public type hides.
func Of[T any](public interface{ reveal() *T }) *T { return public.reveal() }

// In is Of for the package that declares the type. Unlike Of, it does not move the value to the heap.
func In[T any](h Hidden[T]) T { return h.value }
