package accounts

import (
	"errors"
	"slices"
	"testing"

	"github.com/actorgrid/actorgrid/grid/gridtest"
)

func TestAPayerDebitsWhatItCanCover(t *testing.T) {
	payer := gridtest.NewElement(t, Accounts, "a")
	covered, uncovered := Transfer{"a", "b", 70}, Transfer{"a", "b", 31}
	_, err := gridtest.Ask(payer, Deposit, 100)
	if err = errors.Join(err, gridtest.Send(payer, Debits, covered), gridtest.Send(payer, Debits, uncovered)); err != nil {
		t.Fatal(err)
	}
	if err := gridtest.Send(payer, Debits, Transfer{"a", "b", -1}); err == nil {
		t.Error("a negative transfer was taken")
	}
	if got := gridtest.Emitted(payer, Credits); !slices.Equal(got, []Transfer{covered}) || *payer.State() != (Account{true, 30, 1, 1, 0}) {
		t.Errorf("emitted %v and is %+v", got, payer.State())
	}
}

func TestAPayeeThatIsNotOpenRefunds(t *testing.T) {
	payee, transfer := gridtest.NewElement(t, Accounts, "b"), Transfer{"a", "b", 70}
	err := gridtest.Send(payee, Credits, transfer)
	if got := gridtest.Emitted(payee, Refunds); err != nil || !slices.Equal(got, []Transfer{transfer}) || payee.State() != nil {
		t.Errorf("emitted %v and is %+v, %v", got, payee.State(), err)
	}
}
