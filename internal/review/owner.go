package review

// Owner names who answers for a route, or for the source if no configured route has that name.
func (s *Service) Owner(source, route string) string { return s.owner(source, route) }
