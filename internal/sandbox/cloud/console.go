package cloud

type consoleState struct{}

func (c *Cloud) makeConsoleTables() {}

func (c *Cloud) routeConsole() {}
