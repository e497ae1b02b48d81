<View>
  <Labels name="spans" toName="text">
    <Label value="Aspect" background="#f08c00"/>
  </Labels>
  <Text name="text" value="$text"/>
  <Header value="Click an aspect to see its sentiment" size="6"/>
  <Choices name="sentiment" toName="text" perRegion="true" choice="single-radio" showInline="true">
    <Choice value="positive"/>
    <Choice value="negative"/>
    <Choice value="neutral"/>
  </Choices>
</View>
