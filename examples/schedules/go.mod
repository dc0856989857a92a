module example.com/search

go 1.26.0
