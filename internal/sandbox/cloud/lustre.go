package cloud

type lustreState struct{}

func (c *Cloud) makeLustreTables() {}

func (c *Cloud) routeLustre() {}
