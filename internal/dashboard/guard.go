package dashboard

import (
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Trusted Types with no policy make the browser itself refuse to turn a string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// guarded refuses what a page of another site can make a browser send.
func (s *Server) guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin") // With no-referrer, browsers may send a POST's Origin as "null".
		h.Set("Cache-Control", "no-store")
		if r.TLS == nil && !isLoopback(hostOf(r)) {
			h.Del("Cross-Origin-Opener-Policy") // Browsers ignore it there, with an error.
		}
		switch {
		case !s.isOwnHost(r):
			http.Error(w, "The dashboard does not answer to this host name. To allow one, start it with --host NAME.", http.StatusForbidden)
		case isCrossSite(r):
			http.Error(w, "The dashboard refuses requests from other sites.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// hostOf leaves the port out, since a tunnel changes it.
func hostOf(r *http.Request) string { return (&url.URL{Host: r.Host}).Hostname() }

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

// isOwnHost defeats a site that points its own name at this address.
func (s *Server) isOwnHost(r *http.Request) bool {
	host := hostOf(r)
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok && local.IP.Equal(net.ParseIP(host)) {
		return true
	}
	return isLoopback(host) || slices.ContainsFunc(s.config.Hosts, func(own string) bool { return strings.EqualFold(own, host) })
}

func isCrossSite(r *http.Request) bool {
	if origin := r.Header.Get("Origin"); origin != "" {
		if u, err := url.Parse(origin); err != nil || !strings.EqualFold(u.Host, r.Host) {
			return true
		}
	}
	switch r.Header.Get("Sec-Fetch-Site") {
	case "", "none", "same-origin":
		return false
	}
	// A link may lead here. It gets the empty page, in a window that the other site cannot read.
	return r.Method != http.MethodGet || r.URL.Path != "/" || r.Header.Get("Sec-Fetch-Dest") != "document"
}

// withToken wants the token in a header and not in a cookie, which a browser
// would also send to every other port of this host.
func (s *Server) withToken(next http.Handler) http.Handler {
	want := []byte("Bearer " + s.token)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), want) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, `This needs the token in the URL that "shoal dashboard" printed.`, http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
