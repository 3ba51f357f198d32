package auth

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func sampleToken() Token {
	return (&Keys{pin: fingerprint{1}}).NewToken([]string{"127.0.0.1:1", "[::1]:2"})
}

func TestTokenSurvivesMailAndHidesItsSecret(t *testing.T) {
	token := sampleToken()
	text := token.Text()
	if got, err := ParseToken("\ufeff“" + strings.ToUpper(text[:40]) + "\r\n  " + text[40:] + "”\n"); err != nil || !reflect.DeepEqual(got, token) {
		t.Errorf("it comes back as %v, %v", got, err)
	}
	for _, bad := range []string{text[1:], text[:len(text)-2], text[:20] + text[21:], text + "aa"} {
		if _, err := ParseToken(bad); err == nil || strings.Contains(err.Error(), text[35:50]) {
			t.Errorf("a damaged token gives %v", err)
		}
	}
	if _, err := ParseToken("shoal2" + text[6:]); err == nil || !strings.Contains(err.Error(), "has format 2") {
		t.Errorf("a later token gives %v", err)
	}
	secret := NewSecret()
	want := fmt.Sprintf("token %.8s a private key", token.Public())
	if got := fmt.Sprintf("%+v %v", token, secret); got != want {
		t.Errorf("they print as %q", got)
	}
}

func FuzzParseToken(f *testing.F) {
	f.Add(sampleToken().Text())
	f.Fuzz(func(t *testing.T, text string) {
		if token, err := ParseToken(text); err == nil {
			if again, err := ParseToken(token.Text()); err != nil || !reflect.DeepEqual(again, token) {
				t.Fatalf("%v comes back as %v, %v", token, again, err)
			}
		}
	})
}
